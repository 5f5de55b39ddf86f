"""What `--objects` and `--counts` write: the records of objects, as tables for a spreadsheet."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any

from ....analysis.hindsight import records_in
from ....analysis.tracking.track import Record
from ....common.output_files import OutputFiles
from ....wire import InputError, Prediction, Result, values
from ....wire.fields import check_options, checks_of, declare
from .cells import EPOCH
from .cells import spreadsheet as spreadsheet
from .counts import CountsTable
from .objects import Names as Names
from .objects import ObjectsTable

_INTERVAL = 15 * 60
_flag = partial(declare, panel="Objects")


def _csv_path(value: Any) -> Path:
    if Path(value).suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".jsonl"):
        raise InputError("bad_option", f"the table is CSV, so call it {Path(value).stem}.csv")
    return Path(value)


def _interval(value: Any) -> float:
    if (seconds := values.duration(value)) < 1:
        raise ValueError("a second or more, such as 30s, 15m or 1h")
    return seconds


def _start_time(value: Any) -> datetime:
    text = str(value).strip()
    with suppress(ValueError):
        return datetime.combine(EPOCH, time.fromisoformat(f"0{text}" if text[1:2] == ":" else text))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError('a time of day, such as "2026-05-04 07:30" or 07:30:15') from None


@dataclass(frozen=True, slots=True)
class TableSettings:
    """The flags that ask for the tables."""

    objects: Path | None = _flag(_csv_path, meaning="Write a row for each object here, as CSV")
    counts: Path | None = _flag(_csv_path, meaning="Write each interval's crossings here, as CSV")
    interval: float | None = _flag(
        _interval, meaning="The interval for --counts, if not 15m", shown="<time>"
    )
    start_time: datetime | None = _flag(
        _start_time, meaning='When the recording begins, such as "2026-05-04 07:30"', shown="<time>"
    )


class Tables:
    """The two tables of one run. It is false if neither was asked for, and then does nothing.

    The keywords are those of `TableSettings`.
    """

    def __init__(self, **given: Any) -> None:
        self.asked = asked = TableSettings(**check_options(given, checks_of(TableSettings)))
        if asked.interval and not asked.counts:
            raise InputError("bad_option", "--interval is for --counts; name a file with that")
        if asked.start_time and not self:
            message = "--start-time is for --objects and --counts; name a file with one of those"
            raise InputError("bad_option", message)
        self._objects: ObjectsTable | None = None
        self._counts: CountsTable | None = None

    def __bool__(self) -> bool:
        return bool(self.asked.objects or self.asked.counts)

    def open(self, files: OutputFiles, names: Names, sources: int = 1) -> None:
        """Check that the tables can be made, before the work is done. Nothing is written yet."""
        asked, start = self.asked, self.asked.start_time
        if start and sources > 1:
            message = f"--start-time is when one recording begins, and there are {sources}"
            raise InputError("bad_option", f"{message}; leave it out, or give one at a time")
        if path := asked.objects:
            self._objects = ObjectsTable(files.add(path, "--objects"), names, start)
        if path := asked.counts:
            if not names.lines:
                message = "--counts needs a line to count across, such as --lines gate:0,0.5,1,0.5"
                raise InputError("bad_option", f"{message}; for visits to zones, use --objects")
            self._counts = CountsTable(
                files.add(path, "--counts"), asked.interval or _INTERVAL, start
            )

    def add_prediction(self, source: str, prediction: Prediction) -> None:
        """Take all of one source."""
        for result in sorted(prediction.results, key=lambda result: result.index):
            self.see(source, result)
        for record in records_in(prediction.summary).values():
            self.add(source, record)
        if self._counts:
            self._counts.name_lines(source, prediction.summary or {})

    def see(self, source: str, result: Result) -> None:
        """Take a source's next result."""
        if self._objects and result.at:
            self._objects.expect_cameras()
        if self._counts:
            self._counts.see(source, result)

    def add(self, source: str, record: Record) -> None:
        """Take an object's final record."""
        if self._objects:
            self._objects.add(source, record)
        if self._counts:
            self._counts.add(source, record)

    def follow(self, result: Result, summary: Callable[[], Mapping[str, Any]]) -> None:
        """Take a stream's next result, and write the counts so far from time to time."""
        self.see(result.source or "", result)
        if self._counts and self._counts.is_due:
            self.name_lines(summary())
            self._counts.write()

    def name_lines(self, stream_summary: Mapping[str, Any]) -> None:
        if self._counts:
            for source, own in stream_summary["sources"].items():
                self._counts.name_lines(source, own.get("summary", {}))

    def close(self) -> None:
        """Write what is left. Even with no objects, the files get their headings."""
        if self._objects:
            self._objects.close()
        if self._counts:
            self._counts.write()
