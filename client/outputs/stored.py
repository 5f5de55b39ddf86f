"""Reading back the results that `stream --out` wrote, as JSON Lines or as CSV."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import IO, Any

from ...wire import Box, Label, Notice, Result
from .writers import COLUMNS, inert

# A result, with the places in the file at which its bytes start and end.
Stored = tuple[Result, int, int]

# A stored file may lack the columns after these.
_FEWEST_COLUMNS = 13
MALFORMED = (csv.Error, AttributeError, LookupError, TypeError, ValueError)


class NotResults(Exception):
    """The file holds something else. The text says where."""


class _Lines:
    """A file's whole lines as text. A last one with no line end was cut off, and is left out."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = self.offset = 0
        self.has_ended = False

    def __iter__(self) -> Iterator[str]:
        for line in self._file:
            if line.endswith(b"\n"):
                self.count, self.offset = self.count + 1, self.offset + len(line)
                yield line.decode("utf-8-sig", "surrogateescape")
        self.has_ended = True


def read_json_lines(file: IO[bytes]) -> Iterator[Stored]:
    """Each whole result in `file`. Raises NotResults for a line that is none."""
    lines, start = _Lines(file), 0
    try:
        for line in lines:
            if line.strip():
                yield Result.from_dict(json.loads(line)), start, lines.offset
            start = lines.offset
    except MALFORMED:
        raise NotResults(f"line {lines.count} is not a result") from None


def read_csv(file: IO[bytes], sources: Iterable[str], has_header: bool = True) -> Iterator[Stored]:
    """Each result in `file`, with the fields that stages read. The last may lack some rows.

    `sources` are the names that the rows may have. Raises NotResults for a row that is no result.
    """
    lines, names = _Lines(file), {inert(name): name for name in sources}
    try:
        for _, group in groupby(
            _rows(lines, has_header), lambda row: (row[0]["source"], row[0]["index"])
        ):
            rows, starts, ends = zip(*group, strict=True)
            yield _from_rows(rows, names), starts[0], ends[-1]
    except MALFORMED:
        raise NotResults(f"line {lines.count} is not a row that stream writes") from None


def _rows(lines: _Lines, has_header: bool) -> Iterator[tuple[dict[str, str], int, int]]:
    csv.field_size_limit(2**31 - 1)  # a raw model's output is one cell
    start = 0
    try:
        for row in csv.reader(lines, strict=True):
            is_header = has_header and start == 0
            if is_header and tuple(row) not in (COLUMNS, COLUMNS[:_FEWEST_COLUMNS]):
                raise ValueError
            if row and not is_header:
                yield dict(zip(COLUMNS, row, strict=False)), start, lines.offset
            start = lines.offset
    except csv.Error:
        if not lines.has_ended:  # else it was cut off after a line end inside a label
            raise


def _from_rows(rows: tuple[dict[str, str], ...], names: Mapping[str, str]) -> Result:
    first, labels, boxes = rows[0], [], []
    for row in rows:
        label = row["label"][1:] if inert(row["label"][1:]) == row["label"] else row["label"]
        if row["x1"]:
            x1, y1, x2, y2 = (float(row[name]) for name in ("x1", "y1", "x2", "y2"))
            number = int(row["id"]) if row.get("id") else None
            boxes.append(Box(label, float(row["score"]), (x1, y1, x2, y2), id=number))
        elif row["score"]:
            labels.append(Label(label, float(row["score"])))
    times: dict[str, Any] = {n: float(first[n]) for n in ("time", "start", "end") if first[n]}
    other = json.loads(first["other"] or "{}")
    code, _, message = first["error"].partition(": ")
    return Result(
        source=names.get(first["source"], first["source"]),
        index=int(first["index"]),
        at=first.get("at") or None,
        indices=other.pop("indices", None),
        estimated=other.pop("estimated", False),
        events=json.loads(first.get("events") or "[]"),
        labels=None if code else labels,
        boxes=None if code else boxes,
        error=Notice(code, message) if code else None,
        extra=other,
        **times,
    )
