"""Storing events, and finding them again."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ...client.events import EventMessage
from ...common.errors import UserError
from ...wire import InputError
from ...wire.results import to_json
from .database import Database, Statement
from .files import MediaFiles, media_name

# Counts are kept by the quarter of an hour, since every time zone's hours start on one.
_QUARTER = 15 * 60 * 1000
_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class StoredEvent:
    """An event's `fields`, with its `snapshot` and `clip` if those files are there now."""

    fields: dict[str, Any]
    snapshot: Path | None
    clip: Path | None


class EventPage(NamedTuple):
    """Some `events`, newest first, and the cursor for the `next` ones if there are more."""

    events: list[StoredEvent]
    next: str | None


class EventStore:
    """The events of one site, with all else that must outlast a run. Any thread may use it.

    Args:
        folder: Where it is kept. It is made if it is missing.

    Raises:
        UserError: Another program has it open, or it cannot be read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened:
            try:  # one that has just been told to stop needs a moment
                opened.enter_context(FileLock(self.folder / "lock", 5, thread_local=False))
            except Timeout:
                advice = "stop it, or give this file its own storage.folder"
                raise UserError(f"another watch is using {self.folder}; {advice}") from None
            self.database = opened.enter_context(closing(Database(self.folder / "watch.sqlite")))
            self._opened = opened.pop_all()
        self.files = MediaFiles(self.folder, self.database)

    def add(self, message: EventMessage, clip: str | None = None) -> None:
        """Store and count one event that goes to no receiver."""
        self.database.write([*self.storing(message, clip), *counting([message.fields])])

    def storing(
        self, message: EventMessage, clip: str | None, receivers: Iterable[str] = ()
    ) -> list[Statement]:
        """Save an event's snapshot, and give the statements that store it for its `receivers`."""
        fields, snapshot = message.fields, None
        path = self.folder / "snapshots" / media_name(fields, ".jpg")
        if message.snapshot and self.files.save(path, message.snapshot):
            snapshot = self.files.name_of(path)
        about = fields["event_id"], _time_of(fields), fields["camera"]
        row = *about, _text(fields, "label") or None, to_json(fields).decode(), snapshot, clip
        owed = "INSERT INTO deliveries SELECT ?, number FROM events WHERE event_id = ?"
        return [
            ("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row),
            *((owed, (receiver, fields["event_id"])) for receiver in receivers),
        ]

    def events(
        self,
        camera: str | None = None,
        label: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> EventPage:
        """The newest events from `since` and before `until`, or those after a page's `cursor`."""
        terms = _terms("at", camera, label, since, until)
        if cursor:
            if not (place := re.fullmatch(r"(-?\d{1,18})_(\d{1,18})", cursor)):
                raise InputError("bad_option", "cursor must be the `next` of an earlier page")
            terms["at <= ?"] = int(place[1])
            terms[f"(at < ? OR number < {int(place[2])})"] = int(place[1])
        rows = self.database.read(
            f"SELECT at, number, fields, snapshot, clip FROM events WHERE {' AND '.join(terms)} "
            "ORDER BY at DESC, number DESC LIMIT ?",
            *terms.values(),
            limit + 1,
        )
        following = "{}_{}".format(*rows[limit - 1]) if len(rows) > limit else None
        return EventPage([self.event_from(*row[2:]) for row in rows[:limit]], following)

    def event(self, event_id: str) -> StoredEvent | None:
        query = "SELECT fields, snapshot, clip FROM events WHERE event_id = ?"
        return next((self.event_from(*row) for row in self.database.read(query, event_id)), None)

    def event_from(self, fields: str, *files: str | None) -> StoredEvent:
        """The event for the columns `fields`, `snapshot` and `clip` of a row."""
        paths = [self.folder / name if name else None for name in files]
        return StoredEvent(json.loads(fields), *(p if p and p.is_file() else None for p in paths))

    def counts(
        self, since: datetime, until: datetime, camera: str | None = None, label: str | None = None
    ) -> list[tuple[int, str, str, str, str, str, int]]:
        """What happened in each hour, whether or not it raised an alert.

        A row has the hours after `since`, the camera, the type of event, its line or zone, its
        direction, its label, and the count.
        """
        terms = _terms("quarter", camera, label, since, until)
        return self._by_hour("counts", "camera, type, place, direction, label", "count", terms)

    def note_watched(self, cameras: Iterable[str], seconds: float) -> None:
        """Record that these cameras have just been watched for so long."""
        statement = "INSERT INTO watched VALUES (?, ?, ?) "
        statement += "ON CONFLICT DO UPDATE SET seconds = seconds + excluded.seconds"
        quarter = round(1000 * time.time()) // _QUARTER * _QUARTER
        self.database.write((statement, (quarter, camera, seconds)) for camera in cameras)

    def watched(self, since: datetime, until: datetime) -> list[tuple[int, str, float]]:
        """For each hour after `since` and each camera, the seconds for which it was watched."""
        terms = _terms("quarter", None, None, since, until)
        return self._by_hour("watched", "camera", "seconds", terms)

    def cameras(self) -> list[str]:
        """The cameras that have events."""
        return self._distinct("camera")

    def labels(self) -> list[str]:
        """The labels that events have."""
        return self._distinct("label")

    def expire(self, seconds: float) -> bool:
        """Delete some old events and object records, and say whether there may be more.

        An event that a receiver has still to get is kept.
        """
        before = 1000 * (time.time() - seconds)
        is_sent = "number NOT IN (SELECT event FROM deliveries)"
        old = {
            "events": f"SELECT rowid FROM events WHERE at < ? AND {is_sent} LIMIT ?",
            "objects": "SELECT rowid FROM objects WHERE at < ? LIMIT ?",
        }
        found = {table: self.database.read(query, before, _AT_ONCE) for table, query in old.items()}
        if any(found.values()):
            self.database.write(
                (f"DELETE FROM {table} WHERE rowid = ?", row)
                for table in old
                for row in found[table]
            )
        return any(len(rows) == _AT_ONCE for rows in found.values())

    def close(self) -> None:
        self._opened.close()

    def _by_hour(self, table: str, kind: str, amount: str, terms: Mapping[str, Any]) -> list[Any]:
        query = f"SELECT (quarter - ?) / {4 * _QUARTER} AS hour, {kind}, sum({amount}) "
        query += f"FROM {table} WHERE {' AND '.join(terms)} GROUP BY hour, {kind}"
        return self.database.read(query, terms["quarter >= ?"], *terms.values())

    def _distinct(self, column: str) -> list[str]:
        """It steps through the column's index, where DISTINCT would read every row."""
        query = f"SELECT min({column}) FROM events WHERE {column} > ?"
        found = [""]
        while (value := self.database.read(query, found[-1])[0][0]) is not None:
            found.append(value)
        return found[1:]


def counting(events: Iterable[Mapping[str, Any]]) -> list[Statement]:
    """The statements that add events to the counts by the hour. Each has `at` and `camera`."""
    statement = "INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, 1) "
    statement += "ON CONFLICT DO UPDATE SET count = count + 1"
    statements: list[Statement] = []
    for event in events:
        quarter = _time_of(event) // _QUARTER * _QUARTER
        place = _text(event, "line") or _text(event, "zone")
        what = event["type"], place, _text(event, "direction"), _text(event, "label")
        statements.append((statement, (quarter, event["camera"], *what)))
    return statements


def listing(camera: str, records: Iterable[Mapping[str, Any]]) -> list[Statement]:
    """The statements that store objects' records. One with no `at` gets the present."""
    now = round(1000 * time.time())
    rows = [(_time_of(r) if "at" in r else now, camera, to_json(r).decode()) for r in records]
    return [("INSERT INTO objects VALUES (?, ?, ?)", row) for row in rows]


def _text(event: Mapping[str, Any], name: str) -> str:
    """A field for a column. In a custom handler's event it may be a list, which SQLite refuses."""
    return str(event.get(name) or "")


def _time_of(event: Mapping[str, Any]) -> int:
    return _milliseconds(datetime.fromisoformat(event["at"]))


def _milliseconds(moment: datetime) -> int:
    return round(1000 * moment.timestamp())


def _terms(
    column: str,
    camera: str | None,
    label: str | None,
    since: datetime | None,
    until: datetime | None,
) -> dict[str, Any]:
    """The conditions of a WHERE clause, each with its value."""
    terms = {
        "camera = ?": camera,
        "label = ?": label,
        f"{column} >= ?": _milliseconds(since) if since else -(2**62),
        f"{column} < ?": until and _milliseconds(until),
    }
    return {term: value for term, value in terms.items() if value is not None}
