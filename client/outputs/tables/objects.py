"""The table with a row for each object."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ....analysis.tracking.track import Record
from ....common.output_files import OutputFile
from ....wire import InputError
from ..words import attribute_value
from .cells import origin_of, spreadsheet, time_of_day

_FIRST_COLUMNS = ("source", "id", "label", "score", "start", "end", "speed_kmh")
_TIME_OF_DAY = "time_of_day"


class Names(NamedTuple):
    """The lines, zones and attributes of a run, from which the tables' columns come."""

    lines: Sequence[str]
    zones: Sequence[str]
    attributes: Sequence[str]

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Names:
        return cls(*(list(summary.get(kind, ())) for kind in cls._fields))


class ObjectsTable:
    """A row for each object, written as it comes.

    Args:
        output: The file.
        names: What has columns.
        start: The time of day at which a recording begins, if it is known.
    """

    def __init__(self, output: OutputFile, names: Names, start: datetime | None) -> None:
        self._output, self._names, self._start = output, names, start
        self._columns = [
            *_FIRST_COLUMNS,
            *(column for line in names.lines for column in (line, f"{line}_time")),
            *(f"{zone}_seconds" for zone in names.zones),
            *names.attributes,
        ]
        for name, count in Counter([*self._columns, _TIME_OF_DAY]).items():
            if count > 1:
                message = f"--objects would have two columns called {name}"
                raise InputError("bad_option", f"{message}; rename the line, zone or attribute")
        self._has_clock = start is not None

    def expect_cameras(self) -> None:
        """Give the table a column for the time of day, unless it has been begun without one."""
        self._has_clock |= not self._output.is_begun

    def add(self, source: str, record: Record) -> None:
        row = [source, *(record.get(name) for name in _FIRST_COLUMNS[1:])]
        for line in self._names.lines:
            first: Record = next((c for c in record.get("crossings", ()) if c["line"] == line), {})
            row += [first.get("direction"), first.get("time")]
        for zone in self._names.zones:
            visits = (v["seconds"] for v in record.get("visits", ()) if v["zone"] == zone)
            row.append(round(sum(visits), 3))
        answers = map(record.get("attributes", {}).get, self._names.attributes)
        row += [attribute_value(answer) if answer else None for answer in answers]
        if self._has_clock:
            origin = origin_of(record.get("at"), record["start"], self._start)
            row.append(None if origin is None else time_of_day(origin + record["start"]))
        self._write([row])

    def close(self) -> None:
        self._write([])
        self._output.close()

    def _write(self, rows: list[list[Any]]) -> None:
        if not self._output.is_begun:
            self._output.append(spreadsheet([self._columns + [_TIME_OF_DAY] * self._has_clock]))
        self._output.append(spreadsheet(rows, is_first=False))
