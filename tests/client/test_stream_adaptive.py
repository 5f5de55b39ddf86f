"""`adaptive=true` through a real server: in an upload, in a workflow, and in a stream."""

import time
from itertools import islice, pairwise

import numpy as np
import pytest

from framelane.analysis.agreement import agreement
from framelane.client import Client
from framelane.wire import InputError
from support.cameras import Gate, MjpegCamera, Watcher, balanced, wait_for
from support.scenes import passing, room, scene
from support.videos import encode_video, jpeg
from support.watching import StagedCamera

GATE = {"lines": {"gate": [0, 0.5, 1, 0.5]}}


@pytest.fixture(scope="module")
def square(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "square.mp4"
    path.write_bytes(encode_video(passing(), g=50, preset="ultrafast"))
    return path


def found_by(stream):
    [source] = balanced(stream)["sources"].values()
    return source["summary"]


@pytest.mark.parametrize("way", [{}, {"passthrough": True}, {"pixels": True}])
def test_a_file_gets_the_plain_answers_for_few_runs(client, square, way):
    whole = client.predict("bright_box", square, every=1, **GATE)
    stream = client.stream("bright_box", square, adaptive=True, **GATE, **way)
    results, summary = list(stream), found_by(stream)
    assert [(r.index, r.time) for r in results] == [(r.index, r.time) for r in whole.results]
    assert min(map(agreement, results, whole.results)) == 1
    assert summary["lines"] == whole.summary["lines"] == {"gate": {"up": 0, "down": 1}}
    counts = summary["adaptive"]
    assert counts["saved"] == sum(result.estimated for result in results) > 110
    assert (counts["frames"], counts["runs"] + counts["saved"], counts["agreement"]) == (
        150,
        150,
        1,
    )
    if "pixels" in way:
        middles = [(int(r.boxes[0].box[1]) + 20, 120) for r in results]
        assert all(r.pixels[at].min() > 200 for r, at in zip(results, middles, strict=True))


def test_a_stream_runs_the_frames_that_an_upload_does(client, square):
    upload = client.predict("bright_box", square, every=1, adaptive=True)
    stream = client.stream("bright_box", square, adaptive=True)
    assert [r.estimated for r in stream] == [r.estimated for r in upload.results]
    assert found_by(stream) == upload.summary


def test_files_that_wait_for_the_server_hold_up_no_other_source(server, square, monkeypatch):
    """No request is answered until each file has sent one, though they outnumber the cores."""
    monkeypatch.setattr("framelane.client.engine.default_threads", lambda: 1)

    def rule(*_):
        wait_for(lambda: all(lane.outbox.waiting or lane.outbox.sent for lane in lanes), 60)

    with Gate(server.url, rule) as gate:
        stream = Client(gate.url).stream("bright_box", [square] * 3, adaptive=True, frames=2)
        lanes = list(stream.engine.lanes)
        for result in stream:
            lanes.clear()
            assert result.boxes
    assert balanced(stream)["answered"] == 6


def test_an_iterable_has_each_answer_before_its_next_frame(client):
    def frames():
        for n in range(60):
            yield "junk" if n == 40 else scene(*[(200, 20, 208, 28)] * (30 <= n < 33))
            while n in (10, 11) and len(results) <= n:
                time.sleep(0.005)

    results, stream = [], client.stream("bright_box", frames(), adaptive=True)
    for result in stream:
        results.append(result)
    assert [r.index for r in results] == list(range(60))
    assert [r.index for r in results if r.boxes] == [30, 31, 32]
    assert [r.index for r in results if r.error] == [40]
    assert found_by(stream)["adaptive"]["saved"] == sum(r.estimated for r in results) > 45


def test_a_camera_never_holds_an_answer_past_a_change_that_was_dropped(server):
    """The server fails for a while, so some changed frames are lost. Those like them go too."""
    pictures = [scene(*[(100, 50, 140, 90)] * (n // 8)) for n in range(16)]
    requests = []

    def rule(body, headers):
        requests.append(headers.get("Framelane-Options") or "")
        return (503, b"busy") if 3 < len(requests) < 8 else None

    with (
        MjpegCamera([jpeg(p) for p in pictures], 40) as camera,
        Gate(server.url, rule) as gate,
        Client(gate.url).stream("bright_box", camera.url, adaptive=True, pixels=True) as stream,
    ):
        results = list(islice(stream, 60))
    assert all(bool(r.boxes) == (np.max(r.pixels) > 200) for r in results)
    assert sum(r.estimated for r in results) > 30
    assert [r.at for r in results] == sorted(r.at for r in results)
    assert not any("adaptive" in options for options in requests)
    balanced(stream)


def test_still_stretches_go_undecoded_and_a_brief_visit_is_still_found(client, tmp_path):
    video, visit = tmp_path / "room.mp4", [65, 66, 67]
    coding = {"g": 10, "bf": 0, "sc_threshold": 0, "preset": "superfast"}
    video.write_bytes(encode_video(room(120, visit), **coding))
    upload = client.predict("bright_box", video, every=1, adaptive=True)
    stream = client.stream("bright_box", video, adaptive=True)
    for results in upload.results, list(stream):
        assert [r.index for r in results] == list(range(120))
        assert [r.index for r in results if r.boxes] == visit
    assert found_by(stream) == upload.summary
    assert 50 < upload.summary["adaptive"]["undecoded"] <= upload.summary["adaptive"]["saved"]
    tracked = client.predict("bright_box", video, track=True)
    assert {r.index for r in tracked.results if r.boxes} & set(visit)
    # A caller who asks for each frame's pixels gets that frame's own.
    stream = client.stream("bright_box", video, adaptive=True, pixels=True)
    assert (len(list(stream)), "undecoded" in found_by(stream)["adaptive"]) == (120, False)


def test_a_still_camera_goes_undecoded_until_something_comes(client, tmp_path):
    empty, visited = room(2, [1])
    with (
        StagedCamera(empty, tmp_path) as camera,
        Watcher(client.stream("bright_box", camera.url, adaptive=True, fps=5)) as watcher,
    ):

        def counts():
            [source] = watcher.stream.summary()["sources"].values()
            return source["summary"]["adaptive"]

        wait_for(lambda: counts().get("undecoded"), 60, "a frame that is not decoded")
        assert not any(result.boxes for result in watcher.results)
        camera.picture = visited
        wait_for(lambda: watcher.results[-1].boxes, 60, "the visitor")
    assert all(a.index < b.index and a.time < b.time for a, b in pairwise(watcher.results))
    balanced(watcher.stream)


@pytest.mark.parametrize(("name", "more"), [("motion", {}), ("colours", {"only_changes": True})])
def test_what_cannot_be_filled_in_is_refused(client, square, name, more):
    with pytest.raises(InputError, match="adaptive"):
        client.stream(name, square, adaptive=True, **more)
