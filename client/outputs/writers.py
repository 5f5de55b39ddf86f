"""Results as JSON Lines or CSV. Each is flushed as it comes, so a reader never sees half of one."""

from __future__ import annotations

import csv
import io
import json
from dataclasses import replace
from typing import IO, Any

from ...wire import Box, Result
from ...wire.results import to_json

COLUMNS = (
    "source", "index", "time", "start", "end", "label", "score", "x1", "y1", "x2", "y2", "error",
    "other", "id", "at", "events",
)  # fmt: skip
_SHARED = (*COLUMNS[:5], "at")
_CORNERS = COLUMNS[7:11]


class JsonLines:
    def __init__(self, file: IO[str] | io.TextIOBase) -> None:
        self._file = file

    def write(self, result: Result) -> None:
        self._file.write(_json(result.to_dict()) + "\n")
        self._file.flush()


class Csv:
    """A row for each label or box, and one for a result that has neither.

    A result's events are on its first row alone, so that each stands in the file once.
    """

    def __init__(self, file: IO[str] | io.TextIOBase, *, header: bool = True) -> None:
        self._file = file
        self._writer = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        if header:
            self._writer.writeheader()

    def write(self, result: Result) -> None:
        shared = {name: getattr(result, name) for name in _SHARED}
        if result.error:
            shared["error"] = f"{result.error.code}: {result.error.message}"
        rest = replace(result, labels=None, boxes=None, error=None, events=[], extra={}).to_dict()
        other = {name: rest[name] for name in rest if name not in _SHARED} | result.extra
        rows = [label.to_dict() for label in result.labels or ()]
        rows += map(_box_row, result.boxes or ())
        rows = rows or [{}]
        rows[0]["events"] = _json(result.events) if result.events else None
        for row in rows:
            fields = _joined(other, row.get("other", {}))
            cells = shared | row | {"other": _json(fields) if fields else None}
            self._writer.writerow({name: inert(value) for name, value in cells.items()})
        self._file.flush()


def _box_row(box: Box) -> dict[str, Any]:
    rest = replace(box, extra={}).to_dict()
    row = {name: rest.pop(name, None) for name in ("label", "score", "id")}
    return row | dict(zip(_CORNERS, rest.pop("box"), strict=True)) | {"other": rest | box.extra}


def _joined(of_result: dict[str, Any], of_box: dict[str, Any]) -> dict[str, Any]:
    """A row's other fields. A box's field that its result has too is named `box.NAME`."""
    return of_result | {f"box.{k}" if k in of_result else k: v for k, v in of_box.items()}


def inert(value: Any) -> Any:
    """A cell's value, made safe: a spreadsheet runs text that starts like a formula."""
    starts = ("=", "+", "-", "@", "\t", "\r", "\n")
    return f"'{value}" if isinstance(value, str) and value.startswith(starts) else value


def _json(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:
        # A raw model's arrays may hold NaN, which JSON lacks.
        loose = json.dumps(value, default=lambda array: array.tolist())
        return to_json(json.loads(loose, parse_constant=lambda _: None)).decode()
