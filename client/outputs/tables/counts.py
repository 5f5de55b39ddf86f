"""The table of crossings by interval, line, direction and label."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ....analysis.stage import moment
from ....analysis.tracking.track import Record
from ....analysis.tracking.tracker import LONGEST_GAP
from ....common.output_files import OutputFile
from ....wire import Result
from .cells import origin_of, spreadsheet, time_of_day

_COLUMNS = ("source", "start", "end", "line", "direction", "label", "count", "seconds_seen")
# While a stream runs, the table is written anew after this many seconds.
_REFRESH_SECONDS = 60


@dataclass(slots=True)
class _SourceCounts:
    """One source's crossings, and the seconds of it that were seen, by the interval's number."""

    directions: dict[str, list[str]] = field(default_factory=dict)
    crossings: Counter[tuple[int, str, str, str]] = field(default_factory=Counter)
    seen: dict[int, float] = field(default_factory=dict)
    latest: float | None = None
    has_clock: bool = False


class CountsTable:
    """A row for each interval, line, direction and label, with a 0 where nothing crossed.

    Args:
        output: The file.
        interval: The seconds in each interval.
        start: The time of day at which a recording begins, if it is known.
    """

    def __init__(self, output: OutputFile, interval: float, start: datetime | None) -> None:
        self._output, self._interval, self._start = output, interval, start
        self._sources: dict[str, _SourceCounts] = {}
        self._written_at = time.monotonic()

    def see(self, source: str, result: Result) -> None:
        """Take a source's next result, by which an empty interval is told from a missed one."""
        counts, now = self._of(source), moment(result)
        origin = origin_of(result.at, now, self._start)
        counts.has_clock, now = origin is not None, now + (origin or 0)
        since, counts.latest = counts.latest, now
        if since is None or (result.at and not 0 <= now - since <= LONGEST_GAP):
            since = now
        for number in range(self._number(since), self._number(now) + 1):
            inside = min(now, (number + 1) * self._interval) - max(since, number * self._interval)
            counts.seen[number] = counts.seen.get(number, 0.0) + max(inside, 0)

    def add(self, source: str, record: Record) -> None:
        origin = origin_of(record.get("at"), record["start"], self._start) or 0
        for crossing in record.get("crossings", ()):
            number = self._number(max(origin + crossing["time"], 0))
            key = number, crossing["line"], crossing["direction"], record["label"]
            self._of(source).crossings[key] += 1

    def name_lines(self, source: str, summary: Mapping[str, Any]) -> None:
        """Take a source's summary, which says which two ways each of its lines is crossed."""
        self._of(source).directions = {n: [*ways] for n, ways in summary.get("lines", {}).items()}

    @property
    def is_due(self) -> bool:
        """Whether to write the counts so far, so that a stream that is killed leaves them."""
        return time.monotonic() - self._written_at > _REFRESH_SECONDS and not self._output.is_stream

    def write(self) -> None:
        labels = {key[3] for counts in self._sources.values() for key in counts.crossings}
        rows: list[Sequence[Any]] = [_COLUMNS]
        for source, counts in self._sources.items():
            numbers = [*counts.seen, *(key[0] for key in counts.crossings)]
            for number in range(min(numbers, default=0), max(numbers, default=-1) + 1):
                span = [n * self._interval for n in (number, number + 1)]
                times = map(time_of_day if counts.has_clock else "{:.12g}".format, span)
                head, seen = [source, *times], round(counts.seen.get(number, 0))
                rows += [
                    [*head, line, way, label, counts.crossings[number, line, way, label], seen]
                    for line, ways in counts.directions.items()
                    for way in ways
                    for label in sorted(labels) or [""]
                ]
        self._output.write(spreadsheet(rows).encode(errors="surrogateescape"))
        self._written_at = time.monotonic()

    def _of(self, source: str) -> _SourceCounts:
        return self._sources.setdefault(source, _SourceCounts())

    def _number(self, seconds: float) -> int:
        return math.floor(round(seconds / self._interval, 9))
