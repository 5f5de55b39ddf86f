"""From a camera's results to the store, with no server."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from framelane.client.events import Outboxes
from framelane.watch.clips import ClipMaker
from framelane.watch.config import read_config
from framelane.watch.events import CameraEvents
from framelane.watch.journal import Journal
from framelane.watch.store import EventStore
from framelane.wire import Result


@pytest.mark.parametrize(
    "event",
    [
        {"type": "crowd", "label": ["car", "bus"], "direction": [1, 0], "time": 0.5},
        {"type": "plate", "id": "AB 123"},
        {"type": "shift", "start": "09:00", "visits": 3, "best": None, "time": None},
        {"type": "enter"},
        {"type": "cross", "line": "door"},
    ],
)
def test_a_custom_handlers_event_is_stored_whatever_its_fields(tmp_path, event):
    (path := tmp_path / "c.yaml").write_text("model: m\nclips: true\ncameras: {door: 0}")
    config = read_config(path).cameras["door"]
    with closing(EventStore(tmp_path)) as store:
        clips = ClipMaker(tmp_path / "clips", store.files)
        events = CameraEvents(config, Journal(store, Outboxes({})), clips, None)
        events.start(config.feed, SimpleNamespace(began=0))
        events.take(Result(source="door", index=0, time=1.0, events=[event]))
        clips.close(60)
        [stored] = store.events().events
    assert {name: stored.fields[name] for name in event} == event
