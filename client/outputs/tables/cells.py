"""CSV and times of day, in the forms that a spreadsheet opens rightly."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from ..writers import inert

# A time of day is reckoned in seconds from this midnight on the local clock. It is also the day of
# a start time that has no date.
EPOCH = datetime(1970, 1, 1)


def spreadsheet(rows: Iterable[Sequence[Any]], *, is_first: bool = True) -> str:
    """Rows as CSV. The mark at the start tells Excel that it is UTF-8, and no text is a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return "\ufeff" * is_first + text.getvalue()


def origin_of(at: str | None, seconds: float, start: datetime | None) -> float | None:
    """The time of day at a source's time 0, if it has one.

    Args:
        at: The time of day of a live source at its time `seconds`.
        start: The time of day at which a recording begins.
    """
    if at:
        local = datetime.fromisoformat(at).astimezone()
        return (local.replace(tzinfo=None) - EPOCH).total_seconds() - seconds
    return None if start is None else (start.replace(tzinfo=None) - EPOCH).total_seconds()


def time_of_day(seconds: float) -> str:
    when = EPOCH + timedelta(seconds=round(seconds, 3))
    return f"{when:%H:%M:%S}" if when.year == EPOCH.year else f"{when:%Y-%m-%d %H:%M:%S}"
