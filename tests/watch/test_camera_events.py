"""From a camera's results to the store, with no server."""

import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from framelane.client.events import Outboxes
from framelane.watch.clips import ClipMaker
from framelane.watch.config import read_config
from framelane.watch.events import CameraEvents
from framelane.watch.journal import Journal
from framelane.watch.store import EventStore
from framelane.wire import Result


def stored_events(folder, *results):
    """What is stored for the results of a stream that began a minute after its camera's clock."""
    (path := folder / "c.yaml").write_text("model: m\nclips: true\ncameras: {door: 0}")
    config = read_config(path).cameras["door"]
    with closing(EventStore(folder)) as store:
        clips = ClipMaker(folder / "clips", store.files)
        events = CameraEvents(config, Journal(store, Outboxes({})), clips, None)
        events.start(config.feed, SimpleNamespace(began=time.monotonic() + 60))
        for result in results:
            events.take(result)
        clips.close(60)
        return store.events().events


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
    [stored] = stored_events(tmp_path, Result(index=0, time=1.0, events=[event]))
    assert {name: stored.fields[name] for name in event} == event


def test_an_event_that_waited_for_its_attributes_shows_the_frame_in_which_it_happened(tmp_path):
    crossing = {"type": "cross", "line": "a", "direction": "up", "id": 1, "label": "car", "time": 1}
    white, at = np.full((90, 160, 3), 255, np.uint8), "2030-01-02T12:00:00.000Z"
    [stored] = stored_events(
        tmp_path,
        Result(index=0, time=1.0, at=at, boxes=[], pixels=white, held_events=[crossing]),
        Result(index=1, time=2.0, at=at, boxes=[], pixels=0 * white, events=[crossing]),
    )
    assert cv2.imread(str(stored.snapshot)).mean() > 200
