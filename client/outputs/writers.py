"""Results as JSON Lines or CSV. Each is flushed as it comes, so a reader never sees half of one."""

from __future__ import annotations

import csv
import io
import json
from typing import IO, Any

from ...wire import Result
from ...wire.results import to_json

COLUMNS = (
    "source", "index", "time", "start", "end", "label", "score", "x1", "y1", "x2", "y2", "error",
    "other",
)  # fmt: skip


class JsonLines:
    def __init__(self, file: IO[str] | io.TextIOBase) -> None:
        self._file = file

    def write(self, result: Result) -> None:
        self._file.write(_json(result.to_dict()) + "\n")
        self._file.flush()


class Csv:
    """A row for each label or box, and one for a result that has neither."""

    def __init__(self, file: IO[str] | io.TextIOBase) -> None:
        self._file = file
        self._writer = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        self._writer.writeheader()

    def write(self, result: Result) -> None:
        fields = result.to_dict()
        rows = [*fields.pop("labels", ())]
        for box in fields.pop("boxes", ()):
            row = dict(zip(("x1", "y1", "x2", "y2"), box.pop("box"), strict=True)) | box
            if labels := row.pop("labels", None):
                row["other"] = _json({"labels": labels})
            rows.append(row)
        shared = {name: fields.pop(name, None) for name in COLUMNS[:5]}
        if error := fields.pop("error", None):
            shared["error"] = f"{error['code']}: {error['message']}"
        if fields:
            shared["other"] = _json(fields)
        for row in rows or [{}]:
            self._writer.writerow({name: _inert(value) for name, value in (shared | row).items()})
        self._file.flush()


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, even in quotes."""
    starts = ("=", "+", "-", "@", "\t", "\r", "\n")
    return f"'{value}" if isinstance(value, str) and value.startswith(starts) else value


def _json(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:
        # A raw model's arrays may hold NaN, which JSON lacks.
        loose = json.dumps(value, default=lambda array: array.tolist())
        return to_json(json.loads(loose, parse_constant=lambda _: None)).decode()
