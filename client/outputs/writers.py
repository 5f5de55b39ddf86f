"""Results as the text of JSON Lines or CSV."""

from __future__ import annotations

import csv
import io
import json
from dataclasses import replace
from typing import Any

from ...wire import Box, Result
from ...wire.results import to_json

COLUMNS = (
    "source", "index", "time", "start", "end", "label", "score", "x1", "y1", "x2", "y2", "error",
    "other", "id", "at", "events",
)  # fmt: skip
CSV_HEADER = ",".join(f'"{name}"' for name in COLUMNS) + "\r\n"
_SHARED = (*COLUMNS[:5], "at")
_CORNERS = COLUMNS[7:11]


def json_line(result: Result) -> str:
    return _json(result.to_dict()) + "\n"


def csv_rows(result: Result) -> str:
    """A row for each label or box, and one for a result that has neither.

    A result's events are on its first row alone, so that each stands in the file once.
    """
    shared = {name: getattr(result, name) for name in _SHARED}
    if result.error:
        shared["error"] = f"{result.error.code}: {result.error.message}"
    rest = replace(result, labels=None, boxes=None, error=None, events=[], extra={}).to_dict()
    other = {name: rest[name] for name in rest if name not in _SHARED} | result.extra
    rows = [label.to_dict() for label in result.labels or ()]
    rows += map(_box_row, result.boxes or ())
    rows = rows or [{}]
    rows[0]["events"] = _json(result.events) if result.events else None
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        fields = _joined(other, row.get("other", {}))
        cells = shared | row | {"other": _json(fields) if fields else None}
        writer.writerow(inert(cells.get(name)) for name in COLUMNS)
    return text.getvalue()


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
