"""The crossings and the entries into zones, by the hour."""

from __future__ import annotations

from collections import defaultdict
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from ...client.outputs.tables import spreadsheet
from ...web.answers import Answer
from ...web.exchange import Exchange
from ...wire import InputError
from ..store import EventStore
from .filters import filters_of

_HOUR = timedelta(hours=1)
_MOST_DAYS = 32
_COLUMNS = ("camera", "start", "end", "line", "zone", "direction", "label", "count", "seconds_seen")


class _Counted(NamedTuple):
    """What one row counts: the crossings of a `line`, or the entries into a `zone`."""

    camera: str
    line: str
    zone: str
    direction: str
    label: str


class _Table(NamedTuple):
    """`counts` has a number for each hour, and `edges` has the times between the hours.

    `seen` has, for each camera and hour, the seconds for which it was watched.
    """

    edges: list[datetime]
    counts: dict[_Counted, list[int]]
    seen: dict[str, list[int]]


def as_json(store: EventStore, exchange: Exchange) -> Answer:
    edges, counts, seen = _table(store, exchange)
    rows = [
        {name: text or None for name, text in counted._asdict().items()} | {"counts": numbers}
        for counted, numbers in counts.items()
    ]
    hours = [edge.isoformat() for edge in edges[:-1]]
    return Answer.of_json({"hours": hours, "rows": rows, "seconds_seen": seen})


def as_csv(store: EventStore, exchange: Exchange) -> Answer:
    edges, counts, seen = _table(store, exchange)
    times = [f"{edge:%Y-%m-%d %H:%M:%S}" for edge in edges]
    rows = [
        (camera, times[hour], times[hour + 1], *what, numbers[hour], seen[camera][hour])
        for hour in range(len(edges) - 1)
        for (camera, *what), numbers in counts.items()
    ]
    headers = {
        "content-type": "text/csv; charset=utf-8",
        "content-disposition": f'attachment; filename="counts-{edges[0]:%Y-%m-%d}.csv"',
    }
    return Answer(200, headers, spreadsheet([_COLUMNS, *rows]).encode())


def _table(store: EventStore, exchange: Exchange) -> _Table:
    """Each whole hour that the asked time touches, up to the present one. By default, today's."""
    given, now = filters_of(exchange), datetime.now(UTC)
    zone, until = given.get("tz"), min(given.get("until", now), now)
    since = given.get("since") or _midnight(until - timedelta.resolution, zone)
    if until - since > timedelta(days=_MOST_DAYS):
        message = f"counts are given for {_MOST_DAYS} days at a time; give a later since"
        raise InputError("bad_option", f"{message}, or an earlier until")
    # Hours are added in UTC, since a local day may have one more or one less.
    edges = [since.astimezone(zone).replace(minute=0, second=0, microsecond=0).astimezone(UTC)]
    while edges[-1] < until:
        edges.append(edges[-1] + _HOUR)
    counts: dict[_Counted, list[int]] = defaultdict(lambda: [0] * (len(edges) - 1))
    # No event is stored while the store is being read, so it is read a day at a time.
    for first in range(0, len(edges) - 1, 24):
        day = edges[first : first + 25]
        rows = store.counts(day[0], day[-1], given.get("camera"), given.get("label"))
        for hour, camera, kind, place, direction, label, count in rows:
            if kind in ("cross", "enter"):
                line, area = (place, "") if kind == "cross" else ("", place)
                counts[_Counted(camera, line, area, direction, label)][first + hour] += count
    seen = {counted.camera: [0.0] * (len(edges) - 1) for counted in counts}
    for hour, camera, seconds in store.watched(edges[0], edges[-1]):
        if camera in seen:
            seen[camera][hour] = seconds
    rounded = {camera: [min(round(each), 3600) for each in seen[camera]] for camera in seen}
    return _Table([edge.astimezone(zone) for edge in edges], dict(sorted(counts.items())), rounded)


def _midnight(moment: datetime, zone: tzinfo | None) -> datetime:
    """The start of a moment's day, in `zone` or else in this machine's."""
    return datetime.combine(moment.astimezone(zone), datetime.min.time(), zone).astimezone(zone)
