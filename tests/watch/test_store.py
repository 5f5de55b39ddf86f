"""The store of events: finding them, keeping them, and deleting old files."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from framelane.client.events import Outboxes
from framelane.client.events.messages import message_for
from framelane.common.errors import UserError
from framelane.watch.journal import CameraState, Journal, Outgoing
from framelane.watch.receivers.file import EventFile
from framelane.watch.store import EventStore
from framelane.watch.store.deliveries import StoredBacklog, waiting
from framelane.wire import InputError
from support.cameras import wait_for

NOON = datetime(2020, 1, 2, 12, tzinfo=UTC)


@pytest.fixture
def store(tmp_path):
    with closing(EventStore(tmp_path / "data")) as opened:
        yield opened


def crossing(number, minutes=0, camera="door", label="car", snapshot=None):
    event = {"type": "cross", "line": "gate", "direction": "up", "id": number, "label": label}
    return message_for(event, camera, NOON + timedelta(minutes=minutes), snapshot)


def ids(page):
    return [event.fields["id"] for event in page.events]


def test_pages_give_each_event_once_and_newest_first(store):
    for number, minutes in enumerate([5, 1, 1, 1, 9, 3]):
        store.add(crossing(number, minutes, "ab"[number % 2], "car" if number else "bus"))
    pages = [store.events(limit=2)]
    while pages[-1].next:
        pages.append(store.events(cursor=pages[-1].next, limit=2))
    assert [ids(page) for page in pages] == [[4, 0], [5, 3], [2, 1]]
    assert ids(store.events("a", "car")) == [4, 2]
    since, until = (NOON + timedelta(minutes=minutes) for minutes in (3, 9))
    assert ids(store.events(since=since, until=until)) == [0, 5]
    assert (store.cameras(), store.labels()) == (["a", "b"], ["bus", "car"])
    with pytest.raises(InputError, match="cursor"):
        store.events(cursor="1_1 OR 1")


def test_hours_are_those_of_the_time_zone(store):
    for minutes in (0, 14, 15, 74):
        store.add(crossing(1, minutes))
    since = NOON.astimezone(ZoneInfo("Asia/Kathmandu")).replace(hour=17, minute=0)
    rows = store.counts(since, NOON + timedelta(days=1))
    assert rows == [(hour, "door", "cross", "gate", "up", "car", 2) for hour in (0, 1)]


def test_a_store_that_is_not_ours_to_read_is_refused_and_left_alone(tmp_path):
    EventStore(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "watch.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="format version 2"):
        EventStore(tmp_path)
    (tmp_path / "watch.sqlite").write_text("notes " * 99)
    with pytest.raises(UserError, match="move it away"):
        EventStore(tmp_path)
    assert (tmp_path / "watch.sqlite").read_text() == "notes " * 99


def test_the_oldest_pictures_go_first_and_no_other_file_ever(store):
    (earlier := store.folder / "snapshots/2020-01-02/mine.jpg").parent.mkdir(parents=True)
    earlier.write_bytes(bytes(5000))
    for number in range(5):
        store.add(crossing(number, number, snapshot=bytes(100)))
    store.files.expire(3600, 250)
    assert [bool(event.snapshot) for event in store.events().events] == [True] * 2 + [False] * 3
    store.files.expire(-1, 250)
    assert (list(earlier.parent.iterdir()), store.files.bytes) == ([earlier], 0)
    assert len(store.events().events) == 5


class Full:
    """A connection on a full disk, which SQLite finds out about only at a commit."""

    def __init__(self, connection):
        self.connection = connection

    def __getattr__(self, name):
        return getattr(self.connection, name)

    def commit(self):
        raise sqlite3.OperationalError("database or disk is full")


def test_a_full_disk_costs_pictures_and_never_events(store, tmp_path, monkeypatch, caplog):
    (file := EventFile(tmp_path / "events.jsonl")).files = store.files
    with Outboxes({"file": file}, partial(StoredBacklog, store)) as outboxes:
        journal, state = Journal(store, outboxes), CameraState("camera", 0)

        def send(*numbers):
            for number in numbers:
                message = crossing(number, number, snapshot=b"jpeg")
                journal.write("door", state, [Outgoing(message, None, None)])
            wait_for(lambda: outboxes.summary()["file"]["delivered"] == number + 1)

        send(0)
        with monkeypatch.context() as patch:
            patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0, total=10**9))
            patch.setattr(store.database, "_connection", Full(store.database._connection))
            send(1, 2, 3)
            store.database.flush()
        assert "watch.sqlite cannot be written" in store.database.error
        assert "snapshots cannot be written (the disk is full)" in caplog.text
        send(4)
        store.database.flush()
        assert (store.database.error, store.files.error) == (None, None)
    store.close()
    lines = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    assert [bool(line["snapshot_file"]) for line in lines] == [True, False, False, False, True]
    with closing(EventStore(store.folder)) as again:
        assert (ids(again.events()), waiting(again)) == ([4, 3, 2, 1, 0], {})


def test_old_events_go_unless_a_receiver_has_still_to_get_them(store):
    store.add(crossing(1))
    store.database.write(store.storing(crossing(2), None, ["hook"]))
    store.add(message_for({"type": "online", "id": 3}, "door", datetime.now(UTC)))
    store.expire(3600)
    assert ids(store.events()) == [3, 2]
