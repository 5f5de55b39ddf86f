"""Stages in the client give the server's answers, for files and for cameras."""

import json
import subprocess
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from framelane.analysis import Stage
from framelane.client import Client, ServerError
from framelane.client.flow.model_facts import ModelFacts
from framelane.client.flow.served_model import ServedModel
from framelane.client.flow.settings import StreamSettings
from framelane.client.http.connection import Target
from framelane.client.sending.batches import _rescaled
from framelane.client.sending.shrinker import Shrinker
from framelane.media import decode
from framelane.wire import Box, InputError, Options, Result
from support.cameras import Gate, MjpegCamera, Watcher, balanced, wait_for
from support.forking import forked
from support.scenes import darting
from support.server import framelane
from support.videos import encode_video, jpeg

SCENE = {"lines": {"gate": [0.5, 0, 0.5, 1]}, "zones": {"right": [0.6, 0, 1, 0, 1, 1, 0.6, 1]}}


def events_of(results):
    return [event for result in results for event in result.events]


@pytest.mark.parametrize("way", [{}, {"passthrough": True}, {"indices": [39, *range(39)]}])
def test_a_file_gets_the_servers_ids_events_and_summary(server, client, crossing, way):
    expected = client.predict("bright_box", crossing, every=1, **SCENE)
    with Gate(server.url, lambda _, headers: sent.append(headers["Framelane-Options"])) as gate:
        sent = []
        stream = Client(gate.url).stream("bright_box", crossing, threshold=0.5, **SCENE, **way)
        results = list(stream)
    assert [replace(result, source=None) for result in results] == expected.results
    assert [event["type"] for event in events_of(results)] == ["cross", "enter", "leave"]
    assert results[-1].events[-1]["type"] == "leave"
    assert balanced(stream)["sources"][str(crossing)]["summary"] == expected.summary
    assert all("threshold" in query and "gate" not in query for query in sent)


def test_each_source_has_stages_of_its_own(client, colours):
    class Seen(Stage):
        def __init__(self):
            self.sizes, self.count = [], 0

        def start(self, size):
            self.sizes.append(size)

        def update(self, result):
            self.count += 1
            return replace(result, extra={"count": self.count})

        def finish(self):
            return [{"type": "end"}]

        def summary(self):
            return {"sizes": self.sizes}

    red = colours.frames(1)[0]
    sources = {"a": [red] * 4 + [red[:50]], "b": [red] * 3}
    stream = client.stream("colours", sources, segments=True, stages=lambda: [Seen()])
    results = [result for result in stream if result.source == "a"]
    assert [(r.extra["count"], len(r.events)) for r in results] == [
        (1, 0), (2, 0), (3, 0), (4, 0), (5, 1),
    ]  # fmt: skip
    a, b = (counts["summary"] for counts in balanced(stream)["sources"].values())
    assert (a["sizes"], b["sizes"]) == ([(96, 128), (50, 128)], [(96, 128)])
    assert a["segments"] == client.predict("colours", sources["a"], segments=1).summary["segments"]


def test_a_source_that_waits_for_its_answer_gets_it(client, crossing):
    answered = threading.Event()

    def frames():
        yield from decode(crossing).frames[-3:]
        assert answered.wait(20)

    results = []
    for result in (stream := client.stream("bright_box", frames(), **SCENE)):
        results.append(result)
        if result.index == 2:
            answered.set()
    assert [event["type"] for event in events_of(results)] == ["enter", "leave"]
    assert balanced(stream)["answered"] == 3


def test_a_visit_closes_when_the_camera_is_lost_and_again_at_the_end(client, crossing):
    began = datetime.now(UTC) - timedelta(seconds=0.01)
    with MjpegCamera([jpeg(decode(crossing).frames[-1])]) as camera:
        stream = client.stream("bright_box", {"door": camera.url}, pixels=True, **SCENE)
        with Watcher(stream) as watcher:
            wait_for(lambda: len(events_of(watcher.results)) == 1)
            camera.kill()
            wait_for(lambda: len(events_of(watcher.results)) == 2)
            camera.start()
            wait_for(lambda: len(events_of(watcher.results)) == 3)
    happened = [(event["type"], event["id"]) for event in events_of(watcher.results)]
    assert happened == [("enter", 1), ("leave", 1), ("enter", 2), ("leave", 2)]
    counts = balanced(stream)["sources"]["door"]
    assert counts["answered"] == sum("closing" not in r.extra for r in watcher.results)
    assert counts["summary"]["zones"]["right"]["visits"] == 2
    for result in watcher.results:
        assert began < datetime.fromisoformat(result.at) < datetime.now(UTC)
        assert result.pixels.shape == (128, 128, 3)


def test_a_visit_closes_when_the_server_refuses_the_token(server, crossing):
    frame, results = decode(crossing).frames[-1], []
    with Gate(server.url, lambda *_: (401, b"") if events_of(results) else None) as gate:
        stream = Client(gate.url).stream("bright_box", [frame] * 5000, **SCENE)
        with pytest.raises(ServerError, match="token"):
            results.extend(stream)
    assert [event["type"] for event in events_of(results)] == ["enter", "leave"]
    assert (results[-1].boxes, results[-1].extra) == ([], {"closing": True})
    assert balanced(stream)["answered"] == len(results) - 1


@pytest.mark.parametrize(
    ("model", "way"),
    [("colours", {}), ("colours", {"passthrough": True}), ("motion", {"window": 4, "hop": 2})],
)
def test_pixels_are_the_whole_frame_of_each_result(client, video, model, way):
    frames = decode(video).frames
    results = list(client.stream(model, video, every=4, pixels=True, **way))
    assert len(results) > 5
    assert all(np.array_equal(r.pixels, frames[r.index]) and r.at is None for r in results)


def test_a_webhook_gets_each_event_though_the_caller_leaves(client, crossing):
    with Gate(None, lambda *_: (200, b"")) as hook:
        frames = [decode(crossing).frames[-1]] * 5000
        with client.stream("bright_box", {"door": frames}, webhook=hook.url, **SCENE) as stream:
            result = next(result for result in stream if result.events)
    assert result.pixels is None
    messages = [json.loads(body) for body in hook.bodies]
    assert [(m["type"], m["camera"]) for m in messages] == [("enter", "door"), ("leave", "door")]
    assert all(message["snapshot"] for message in messages)
    assert stream.summary()["receivers"]["webhook"]["delivered"] == 2


def test_the_command_shows_and_saves_what_was_found(command, crossing, tmp_path):
    words = command("bright_box", crossing, "--lines", "gate:0.5,0,0.5,1", "--summary", "s.json")
    with Gate(None, lambda *_: (200, b"")) as hook:
        words += ["--webhook", hook.url]
        done = subprocess.run(forked(words), cwd=tmp_path, capture_output=True, text=True)
    assert "webhook: 1 of 1 events delivered" in done.stderr
    assert "crossing.mp4: line gate: 0 left, 1 right" in done.stderr
    [counts] = json.loads((tmp_path / "s.json").read_text())["sources"].values()
    assert counts["summary"]["lines"] == {"gate": {"left": 0, "right": 1}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": True}, "track is for a detector, and colours is not one"),
        ({"stages": [Stage()]}, "a function that returns new stages"),
        ({"stages": lambda: [print]}, "must return a list"),
    ],
)
def test_stages_that_cannot_work_are_refused(client, video, options, message):
    with pytest.raises(InputError, match=message):
        client.stream("colours", video, **options)


def facts(options, **described):
    usual = {"model": "m", "task": "detect", "options": ["track", "lines", "zones"]}
    described = usual | {"input": {"size": [100, 100]}} | described
    return ModelFacts(described, StreamSettings(), Options.parse(options), False)


def test_an_archives_default_stages_move_to_the_client(caplog):
    defaults = Options.parse(SCENE).given()
    model = facts({"classes": "car", "fps": 2}, defaults=defaults, own_stages=True)
    assert (model.options.lines, model.options.zones) == (defaults["lines"], defaults["zones"])
    assert model.sent.to_query() == "classes=car&track=false"
    assert "start anew with each request" in caplog.text
    assert facts({"track": False}, defaults=defaults).options.lines is None
    assert facts({"track": True}).sent.to_query() == ""


def test_an_archives_hop_holds_beside_a_window_that_is_asked_for():
    clips = {"task": "clip", "clip_frames": 4, "defaults": {"window": 8, "hop": 2}}
    model = facts({"window": 6}, **clips)
    upload = Options(window=6).over(Options(**clips["defaults"]))
    assert (model.window, model.hop) == (upload.window, upload.hop) == (6, 2)


def test_a_new_models_tiles_are_followed_unless_frames_are_chosen_without_them():
    def replaced(**options):
        usual = {"model": "m", "task": "detect", "options": ["adaptive"]}
        replies = iter([usual, usual | {"defaults": {"tile": 320}}])
        connection = SimpleNamespace(shown="http://host", describe=lambda _: next(replies))
        served = ServedModel(connection, Target("m"), StreamSettings(), Options(**options))
        served.ask_again()
        return served.facts

    assert replaced().options.tile == 320
    with pytest.raises(ServerError, match="start the stream again"):
        replaced(adaptive=True)


def test_frames_for_tiles_are_not_shrunk():
    for model in (facts({"tile": 320}), facts({}, defaults={"tile": 320})):
        assert Shrinker(model.takes, crop=True).size_for((720, 1280)) == (720, 1280)


def test_a_gops_poses_and_masks_are_scaled_with_its_boxes():
    box = Box("a", 1, (1, 1, 2, 2), keypoints=[[1, 2, 0.5]], polygons=[[[1, 1], [2, 2]]])
    [box] = _rescaled(Result(index=0, boxes=[box]), (10, 10), (20, 30)).boxes
    assert (box.box, box.keypoints) == ((3, 2, 6, 4), [[3, 4, 0.5]])
    assert box.polygons == [[[3, 2], [6, 4]]]


def test_fast_objects_are_counted_with_no_rate_given_and_a_low_rate_warns(
    server, client, command, tmp_path
):
    (video := tmp_path / "darts.mp4").write_bytes(encode_video(darting(), rate=30))
    lines, right = "gate:0.5,0,0.5,1", {"gate": {"left": 0, "right": 4}}
    assert client.predict("bright_box", video, lines=lines).summary["lines"] == right
    stream = client.stream("bright_box", {"road": video}, lines=lines)
    assert len(list(stream)) == 240
    assert stream.summary()["sources"]["road"]["summary"]["lines"] == right
    assert "warnings" not in stream.summary()["sources"]["road"]

    [warning] = client.predict("bright_box", video, lines=lines, every=12).warnings
    assert warning.code == "undersampled"
    words = command("bright_box", video, "--lines", lines, "--every", 12)
    done = subprocess.run(forked(words), capture_output=True, text=True, timeout=120)
    assert f"warning: undersampled: {warning.message}" in done.stderr
    camera = {"source": str(video), "model": "bright_box", "lines": lines, "every": 12}
    (tmp_path / "c.yaml").write_text(json.dumps({"server": server.url, "cameras": {"a": camera}}))
    assert f"a: warning: undersampled: {warning.message}" in (
        framelane("watch", tmp_path / "c.yaml").stderr
    )


@pytest.mark.parametrize("name", ["results.jsonl", "results.csv"])
def test_analyse_counts_in_a_streams_results_once_the_video_is_gone(
    client, command, crossing, tmp_path, name
):
    (video := tmp_path / "copy.mp4").write_bytes(crossing.read_bytes())
    subprocess.run(command("bright_box", video, "--out", tmp_path / name), check=True, timeout=120)
    video.unlink()
    done = framelane("analyse", tmp_path / name, "--lines", "gate:0.5,0,0.5,1", "--json")
    expected = client.predict("bright_box", crossing, every=1, lines=SCENE["lines"])
    assert json.loads(done.stdout)["summary"] == expected.summary
