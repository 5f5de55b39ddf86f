"""What `--objects` and `--counts` write: the records of objects, as tables for a spreadsheet."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, time
from pathlib import Path
from typing import Any

from ....analysis.hindsight import records_in
from ....analysis.tracking.track import Record
from ....common.output_files import OutputFiles
from ....wire import InputError, Prediction, Result, values
from ....wire.fields import check_options
from .cells import EPOCH
from .cells import spreadsheet as spreadsheet
from .counts import CountsTable
from .objects import Names as Names
from .objects import ObjectsTable

_INTERVAL = 15 * 60


class Tables:
    """The two tables of one run. It is false if neither was asked for, and then does nothing.

    Args:
        objects: The file for a row for each object.
        counts: The file for the counts by interval.
        interval: How long an interval is, as `--interval` takes it.
        start_time: The time of day at which a recording begins.
    """

    def __init__(
        self,
        objects: Path | None = None,
        counts: Path | None = None,
        interval: str | None = None,
        start_time: str | None = None,
    ) -> None:
        if interval and not counts:
            raise InputError("bad_option", "--interval is for --counts; name a file with that")
        if start_time and not (objects or counts):
            message = "--start-time is for --objects and --counts; name a file with one of those"
            raise InputError("bad_option", message)
        given = {"--objects": objects, "--counts": counts}
        given |= {"--interval": interval, "--start-time": start_time}  # type: ignore[dict-item]
        self._given = check_options(given, _CHECKS)
        self._objects: ObjectsTable | None = None
        self._counts: CountsTable | None = None

    def __bool__(self) -> bool:
        return bool(self._given)

    def open(self, files: OutputFiles, names: Names, sources: int = 1) -> None:
        """Check that the tables can be made, before the work is done. Nothing is written yet."""
        given, start = self._given, self._given.get("--start-time")
        if start and sources > 1:
            message = f"--start-time is when one recording begins, and there are {sources}"
            raise InputError("bad_option", f"{message}; leave it out, or give one at a time")
        if path := given.get("--objects"):
            self._objects = ObjectsTable(files.add(path, "--objects"), names, start)
        if path := given.get("--counts"):
            if not names.lines:
                message = "--counts needs a line to count across, such as --lines gate:0,0.5,1,0.5"
                raise InputError("bad_option", f"{message}; for visits to zones, use --objects")
            interval = given.get("--interval", _INTERVAL)
            self._counts = CountsTable(files.add(path, "--counts"), interval, start)

    def add_prediction(self, source: str, prediction: Prediction) -> None:
        """Take all of one source."""
        for result in sorted(prediction.results, key=lambda result: result.index):
            self.see(source, result)
        for record in records_in(prediction.summary).values():
            self.add(source, record)
        self.name_lines(source, prediction.summary or {})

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

    def name_lines(self, source: str, summary: Mapping[str, Any]) -> None:
        """Take a source's summary, which says which two ways each of its lines is crossed."""
        if self._counts:
            self._counts.name_lines(source, summary.get("lines", {}))

    def follow(self, result: Result, summary: Callable[[], Mapping[str, Any]]) -> None:
        """Take a stream's next result, and write the counts so far from time to time."""
        self.see(result.source or "", result)
        if self._counts and self._counts.is_due:
            self.name_all_lines(summary())
            self._counts.write()

    def name_all_lines(self, stream_summary: Mapping[str, Any]) -> None:
        for source, own in stream_summary["sources"].items():
            self.name_lines(source, own.get("summary", {}))

    def close(self) -> None:
        """Write what is left. Even with no objects, the files get their headings."""
        if self._objects:
            self._objects.close()
        if self._counts:
            self._counts.write()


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


_CHECKS: dict[str, values.Check[Any]] = {
    "--objects": _csv_path,
    "--counts": _csv_path,
    "--interval": _interval,
    "--start-time": _start_time,
}
