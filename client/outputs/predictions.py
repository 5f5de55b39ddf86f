"""Reading stored answers of any kind as predictions: a reply, a streamed reply, or a stream's."""

from __future__ import annotations

import io
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...analysis.attributes import STORED_FIELD
from ...common.text_files import read_text
from ...media import probe
from ...wire import InputError, Notice, Prediction, Result, Source
from ..flow.stages import CLOSING
from .run_note import frame_sizes
from .stored import MALFORMED, NotResults, read_csv

_WAY_OUT = "give a reply, as predict --json or curl prints it, or what stream wrote to --out"


def read_predictions(path: Path) -> dict[str | None, Prediction]:
    """The answers in a file, by the name of their source, which is None in a reply."""
    text = read_text(path)
    try:
        if path.suffix.lower() == ".csv":
            rows = read_csv(io.BytesIO(text.encode()), ())
            return _by_source(path, [result for result, _, _ in rows], [])
        values = _json_values(text)
        if error := next((v["error"] for v in values if "error" in v and "index" not in v), None):
            raise NotResults(f"it holds the error of a request that failed ({error['message']})")
        if len(values) == 1 and "results" in values[0]:
            return {None: _checked(Prediction.from_dict(values[0]))}
        # A streamed reply ends with a line that has its warnings and summary.
        warnings = values.pop()["warnings"] if values and "warnings" in values[-1] else []
        results = [Result.from_dict(value) for value in values]
        return _by_source(path, results, [Notice.from_dict(warning) for warning in warnings])
    except (NotResults, *MALFORMED) as fault:
        reason = fault if isinstance(fault, NotResults) else "it holds something else"
        message = f"{path} cannot be read as results, since {reason}"
        raise InputError("bad_request", f"{message}; {_WAY_OUT}") from None


def _checked(stored: Prediction) -> Prediction:
    """A file that was edited by hand may have a box which no model gave."""

    def is_number(value: Any) -> bool:
        return isinstance(value, int | float) and math.isfinite(value)

    source, has_boxes = stored.source, any(each.boxes is not None for each in stored.results)
    if not all(map(is_number, (source.frames, source.width or 0, source.height or 0))):
        raise NotResults("its source's frames, width and height are not all numbers")
    for result in stored.results:
        if not isinstance(result.index, int):
            raise NotResults(f"a frame's index is {result.index!r}, which is no whole number")
        if (has_boxes and "boxes" in result.extra) or not all(
            isinstance(box.label, str) and all(map(is_number, (box.score, *box.box)))
            for box in result.boxes or ()
        ):
            raise NotResults(
                f"a box of frame {result.index} lacks a label, a score or four numbers"
            )
    return stored


def _json_values(text: str) -> list[Any]:
    """The one JSON value of a text, or the one on each of its lines."""
    with suppress(ValueError):
        return [json.loads(text)]
    lines, values = text.split("\n"), []
    for number, line in enumerate(lines, 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except ValueError:
            if number < len(lines) or not values:  # else a stream was stopped in mid-line
                raise NotResults(f"line {number} is not whole JSON") from None
    return values


def _by_source(
    path: Path, results: list[Result], warnings: list[Notice]
) -> dict[str | None, Prediction]:
    if not results:
        raise NotResults("it has none")
    groups: dict[str | None, list[Result]] = {}
    for result in results:
        if result.extra.get(CLOSING) is not True:
            groups.setdefault(result.source, []).append(result)
        elif (late := result.extra.get(STORED_FIELD)) and (own := groups.get(result.source)):
            own[-1].extra[STORED_FIELD] = own[-1].extra.get(STORED_FIELD, {}) | late
    sizes = frame_sizes(path)
    predictions = {}
    for name, own in groups.items():
        source = Source.of(own, sizes.get(name or "") or _size_of(name))
        predictions[name] = _checked(
            Prediction(model="", source=source, results=own, warnings=warnings)
        )
    return predictions


def _size_of(name: str | None) -> tuple[int, int] | None:
    """A stream names a file by its path, so its size is known for as long as it is there."""
    with suppress(InputError, OSError):
        if name and Path(name).is_file() and (facts := probe(name)).height and facts.width:
            return facts.height, facts.width
    return None
