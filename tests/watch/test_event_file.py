"""The receiver that adds events to a file."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from framelane.client.events import Outboxes
from framelane.client.events.messages import message_for
from framelane.watch.receivers.file import EventFile
from framelane.watch.store import EventStore
from support.cameras import wait_for

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


def entering(number, camera="door", snapshot=b"jpeg", **more):
    return message_for({"type": "enter", "id": number, **more}, camera, NOON, snapshot)


def test_a_file_is_added_to_with_snapshots_beside_it(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text('{"earlier": 1}\n{"cut sh')
    file = EventFile(path)
    with closing(EventStore(tmp_path / "data")) as store, Outboxes({"file": file}) as outboxes:
        file.files = store.files
        outboxes.send([entering(1, camera="../Tür"), entering(2, snapshot=None)])
    earlier, cut, *lines = path.read_text().splitlines()
    first, second = map(json.loads, lines)
    assert (earlier, cut) == ('{"earlier": 1}', '{"cut sh')
    assert first["snapshot_file"] == f"snapshots/2030-01-02/120000-_Tür-{first['event_id']}.jpg"
    assert (tmp_path / first["snapshot_file"]).read_bytes() == b"jpeg"
    assert (first["camera"], second["snapshot_file"]) == ("../Tür", None)


def test_a_file_that_cannot_be_written_for_a_while_loses_nothing(tmp_path, caplog):
    with Outboxes({"file": EventFile(tmp_path / "new/events.jsonl")}) as outboxes:
        (tmp_path / "new").touch()
        outboxes.send([entering(1)])
        wait_for(lambda: "tried again" in caplog.text)
        (tmp_path / "new").unlink()
    assert json.loads((tmp_path / "new/events.jsonl").read_text())["id"] == 1


@pytest.mark.parametrize("label", ["car", "long" * 3000], ids=["short", "long"])
def test_an_event_that_a_kill_left_unacknowledged_is_not_added_twice(tmp_path, label):
    path, message = tmp_path / "events.jsonl", entering(1, label=label)
    for _ in "before the kill", "after it":
        EventFile(path).deliver(message)
    assert len(path.read_text().splitlines()) == 1
