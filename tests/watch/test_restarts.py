"""`watch` is stopped and killed, and carries on where it was."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from framelane.common.errors import UserError
from framelane.watch.store import EventStore
from support.cameras import MjpegCamera, wait_for
from support.pictures import encode, spot
from support.receivers import Hook
from support.watching import Run, StagedCamera, frames_of, running

EMPTY = spot((0, 0, 0, 0))
HERE, THERE = spot((60, 60, 120, 200)), spot((200, 60, 260, 200))


def stored(folder, query):
    with closing(sqlite3.connect(folder / "cameras-data/watch.sqlite")) as database:
        return [value for (value,) in database.execute(query)]


def test_one_visit_across_a_kill_and_a_stop_gives_one_enter_and_one_leave(server, tmp_path):
    def state():
        return json.loads(stored(tmp_path, "SELECT state FROM cameras")[0])

    def sees_it_again(run, track):
        run.wait(lambda: [v["track"] for v in state()["alerts"]["visits"]] == [track])

    with StagedCamera(EMPTY, tmp_path) as camera, Hook() as hook:
        hook.kill()
        text = f"server: {server.url}\nmodel: bright_box\nmax_latency: 5\nwebhook: {hook.url}\n"
        text += "offline_after: 5m\nclips: {before: 1, after: 30}\n"
        text += f"cameras: {{door: {{source: '{camera.url}', fps: 5}}}}"
        with Run(tmp_path, text) as run:
            run.wait(lambda: "door: watching" in run.log)
            camera.picture = HERE
            run.wait(lambda: "entered" in run.log)
        with Run(tmp_path, text) as run:
            sees_it_again(run, 2)
            run.process.terminate()
            assert run.process.wait(60) == 0
            assert "0 of 1 events delivered, 1 kept for the next start" in run.log
        with Run(tmp_path, text) as run:
            sees_it_again(run, 3)
            hook.start()
            camera.picture, left = EMPTY, datetime.now(UTC)
            run.wait(lambda: len(hook.events) >= 2)
            run.process.terminate()
            assert run.process.wait(60) == 0

    enter, leave = hook.events
    assert [(e["type"], e["id"]) for e in hook.events] == [("enter", 1), ("leave", 1)]
    assert leave["seconds"] == pytest.approx(leave["time"] - enter["time"], abs=0.002)
    assert abs((datetime.fromisoformat(leave["at"]) - left).total_seconds()) < 5
    with closing(EventStore(tmp_path / "cameras-data")) as store:
        first = store.event(enter["event_id"])
    assert first.snapshot
    frames = [pixels.max() > 200 for _, pixels in frames_of(first.clip)]
    assert (frames[0], frames[-1]) == (False, True), "the clip begins before they came"
    records = map(json.loads, stored(tmp_path, "SELECT record FROM objects"))
    assert [record["id"] for record in records] == [2, 3]


@pytest.mark.filterwarnings("error::UserWarning")
def test_what_changed_while_it_was_stopped_is_settled_at_the_next_start(server, tmp_path):
    def save(**cameras):
        alerts = {"came": {"events": ["enter", "leave"], "quiet": "1h"}}
        settings = {"server": server.url, "model": "bright_box", "max_latency": 5, "alerts": alerts}
        path.write_text(json.dumps(settings | {"file": "events.jsonl", "cameras": cameras}))

    def events(camera):
        return [event.fields for event in fleet.store.events(camera).events][::-1]

    path = tmp_path / "cameras.yaml"
    with MjpegCamera([encode(HERE)], 10) as one, MjpegCamera([encode(HERE)], 10) as other:
        save(gone=one.url, moved=other.url, removed=one.url)
        with running(path) as fleet:
            wait_for(lambda: len(fleet.store.events().events) == 3, 60)
            with pytest.raises(UserError, match="another watch is using"):
                EventStore(fleet.store.folder)
        stopped = datetime.now(UTC)
        one.jpegs, other.jpegs = [encode(EMPTY)] * 80 + [encode(THERE)] * 9999, [encode(THERE)]
        save(gone=one.url, moved=other.url)
        with running(path) as fleet:
            wait_for(lambda: fleet.status()["cameras"].get("gone", {}).get("quieted"), 60)
            found = {name: events(name) for name in ("gone", "moved", "removed")}
            assert fleet.status()["cameras"]["moved"]["occupancy"] == {"frame": {"bright": 1}}
            hours = fleet.store.counts(datetime(2000, 1, 1, tzinfo=UTC), datetime.now(UTC), "gone")
    assert [event["type"] for event in found["moved"]] == ["enter"]
    for name in ("gone", "removed"):
        assert [event["type"] for event in found[name]] == ["enter", "leave"]
        assert datetime.fromisoformat(found[name][1]["at"]).timestamp() < stopped.timestamp() + 2
    assert sum(row[-1] for row in hours if "enter" in row) == 2, "the quiet one counts"
