"""The store of events: finding them, keeping them, and deleting old files."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from framelane.client.events.messages import message_for
from framelane.common.errors import UserError
from framelane.watch.store import EventStore
from framelane.wire import InputError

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
    rows = store.counts(NOON, NOON + timedelta(days=1), zone=ZoneInfo("Asia/Kathmandu"))
    assert [(f"{row.hour:%H:%M}", row.count) for row in rows] == [("17:00", 2), ("18:00", 2)]
    assert rows[0][1:-1] == ("door", "cross", "gate", "up", "car")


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
