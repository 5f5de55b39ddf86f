"""An evaluation's summary: figures, a table, and the confusion matrix as a picture."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.table import Table

from ...client.outputs.terminal import printable
from ...media.images.bundles import natural_key
from ..common import results
from .results_file import Record

_SHOWN_FAILURES = 20
_MOST_CLASSES = 120
_MOST_OTHERS = 8
_BLUE = np.array([140, 70, 10])  # BGR
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def summarise(records: Sequence[Record]) -> dict[str, Any]:
    by_label = defaultdict[str, list[Record]](list)
    for record in records:
        if record["label"] is not None:
            by_label[record["label"]].append(record)
    failed = [record for record in records if "error" in record]
    return _figures(records) | {
        "classes": {name: _figures(by_label[name]) for name in sorted(by_label, key=natural_key)},
        "failures": [{"sample": record["sample"], "error": record["error"]} for record in failed],
    }


def _figures(records: Sequence[Record]) -> dict[str, Any]:
    ranks = [record["rank"] for record in records if "error" not in record]

    def within(top: int) -> float | None:
        return (
            sum(rank is not None and rank <= top for rank in ranks) / len(ranks) if ranks else None
        )

    failed = len(records) - len(ranks)
    return {"samples": len(records), "failed": failed, "accuracy": within(1), "top5": within(5)}


def print_summary(summary: Mapping[str, Any]) -> None:
    def cells(figures: Mapping[str, Any]) -> list[str]:
        shares = ("-" if figures[k] is None else f"{figures[k]:.1%}" for k in ("accuracy", "top5"))
        return [str(figures["samples"]), str(figures["failed"]), *shares]

    table = Table("class", box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("samples", "failed", "top-1", "top-5"):
        table.add_column(heading, justify="right")
    for name, figures in summary["classes"].items():
        table.add_row(printable(name), *cells(figures))
    results.print(table)
    samples, failed, top1, top5 = cells(summary)
    lines = ["", f"{samples} samples, {failed} failed; of the answered: top-1 {top1}, top-5 {top5}"]
    failures = summary["failures"]
    lines += [f"failed {f['sample']}: {f['error']['message']}" for f in failures[:_SHOWN_FAILURES]]
    if failures[_SHOWN_FAILURES:]:
        lines.append(f"and {len(failures) - _SHOWN_FAILURES} more, which are in the results")
    lines += [f"{name}: {summary[name]}" for name in ("results", "confusion") if summary[name]]
    results.print("\n".join(map(printable, lines)), soft_wrap=True)


def confusion(records: Sequence[Record]) -> tuple[list[str], list[str], NDArray[np.int64]]:
    """The true classes, the predicted ones, and the counts.

    Of very many classes, those with the most mistakes are kept. Rare answers share a column.
    """
    pairs = Counter((r["target"], r["top"][0]["label"]) for r in records if "error" not in r)
    wrong, strays = Counter[str](), Counter[str]()
    for (true, said), count in pairs.items():
        wrong[true] += count * (true != said)
    rows = sorted((name for name, _ in wrong.most_common(_MOST_CLASSES)), key=natural_key)
    for (true, said), count in pairs.items():
        if true in rows and said not in rows:
            strays[said] += count
    named = [*rows, *(name for name, _ in strays.most_common(_MOST_OTHERS))]
    columns = named + ["(others)"] * (len(strays) > _MOST_OTHERS)
    counts = np.zeros((len(rows), len(columns)), np.int64)
    for (true, said), count in pairs.items():
        if true in rows:
            counts[rows.index(true), named.index(said) if said in named else -1] += count
    return rows, columns, counts


def draw_confusion(records: Sequence[Record], title: str) -> bytes:
    """A PNG. A cell's shade is its share of its row."""
    rows, columns, counts = confusion(records)
    cell, scale = (56, 0.55) if len(columns) <= 16 else (28, 0.4)
    lines = [_drawable(title, 100), "rows: true class    columns: predicted class"]
    if len({record["target"] for record in records if "error" not in record}) > len(rows):
        lines[1] += f"    (the {len(rows)} classes with the most mistakes)"
    rows, columns = ([_drawable(name, 26) for name in names] for names in (rows, columns))
    left, below = (max(_width(name, scale) for name in names) + 24 for names in (rows, columns))
    top, (height, width) = 72, np.array(counts.shape) * cell
    across = max(left + width, *(_width(line, 0.55) + 16 for line in lines)) + 16
    picture = np.full((top + height + below, across, 3), 255, np.uint8)
    for number, line in enumerate(lines):
        _write(picture, line, (16 + _width(line, 0.55) // 2, 22 + 26 * number), 0.55)
    for (row, column), count in np.ndenumerate(counts):
        share = count / counts[row].sum()
        x, y = left + column * cell, top + row * cell
        # The square root keeps rare mistakes visible.
        picture[y : y + cell - 1, x : x + cell - 1] = 244 + (_BLUE - 244) * share**0.5
        if count:
            fitting = scale * min(1, (cell - 4) / _width(str(count), scale))
            _write(picture, str(count), (x + cell // 2, y + cell // 2), fitting, share > 0.35)
    for row, name in enumerate(rows):
        centre = (left - 8 - _width(name, scale) // 2, top + row * cell + cell // 2)
        _write(picture, name, centre, scale)
    strip = np.full((width, below, 3), 255, np.uint8)
    for column, name in enumerate(columns):
        _write(
            strip, name, (below - 8 - _width(name, scale) // 2, column * cell + cell // 2), scale
        )
    picture[top + height :, left : left + width] = np.rot90(strip)
    return cv2.imencode(".png", picture)[1].tobytes()


def _drawable(text: str, length: int) -> str:
    if cv2.getVersionMajor() < 5:  # its fonts have only ASCII
        letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        text = "".join(letters).encode("ascii", "replace").decode()
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _width(text: str, scale: float) -> int:
    return int(cv2.getTextSize(text, _FONT, scale, 1)[0][0])


def _write(
    picture: NDArray[np.uint8],
    text: str,
    centre: tuple[int, int],
    scale: float,
    light: bool = False,
) -> None:
    corner = (int(centre[0] - _width(text, scale) / 2), int(centre[1] + 10 * scale))
    cv2.putText(picture, text, corner, _FONT, scale, (255 if light else 20,) * 3, 1, cv2.LINE_AA)
