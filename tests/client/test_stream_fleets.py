"""Cameras share requests, and each still gets its own answers, in order and all counted."""

import json
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from framelane.client import Client
from framelane.client.flow.lane import Lane
from framelane.client.flow.model_facts import ModelFacts
from framelane.client.flow.records import Encoded, FrameInfo, WorkItem
from framelane.client.flow.settings import StreamSettings
from framelane.client.flow.shared import Shared
from framelane.client.sending.batches import Batch, BatchEntry
from framelane.wire import FrameBatch, Options, Prediction, Result, Source
from support.cameras import Gate, balanced
from support.server import Server
from support.videos import jpeg

FIRST_RELEASE = Path(__file__).parents[1] / "compatibility" / "0.1.0" / "store"


def in_step(frames_of):
    """Cameras that give their frames at the same moments, and so under the same indices."""
    together = threading.Barrier(len(frames_of), lambda: time.sleep(0.05))

    def camera(frames):
        for frame in frames:
            together.wait(30)
            yield frame

    return {str(number): camera(frames) for number, frames in enumerate(frames_of)}


def run(url, model, frames_of, rule=lambda *_: None, **options):
    """The results of each camera, and the batches that were sent."""
    with Gate(url, rule) as gate:
        cameras = in_step(frames_of)
        stream = Client(gate.url).stream(model, cameras, live=True, max_latency=60, **options)
        results = list(stream)
    summary = balanced(stream)
    assert (summary["dropped"], summary["bytes_sent"]) == ({}, sum(map(len, gate.bodies)))
    each = [[result for result in results if result.source == name] for name in cameras]
    return each, [FrameBatch.from_bytes(body) for body in gate.bodies]


def is_mixed(batches):
    return any(len(set(batch.indices)) < len(batch.indices) for batch in batches)


def test_each_camera_gets_its_own_answers_and_the_model_true_indices(server, colours):
    frames = colours.frames(24)
    each, batches = run(server.url, "colours", [frames[n : n + 8] for n in range(16)])
    for number, results in enumerate(each):
        found = [(result.index, result.labels[0].label) for result in results]
        assert found == [(n, colours.name(number + n)) for n in range(8)]
    assert is_mixed(batches)
    assert sorted(index for batch in batches for index in batch.indices) == sorted([*range(8)] * 16)


def test_a_camera_that_breaks_the_handler_or_sends_junk_fails_alone(server, colours):
    def rule(body, _):
        if any(region[2] == 50 for region in FrameBatch.from_bytes(body).regions):
            return 500, json.dumps({"error": {"code": "internal", "message": "no"}}).encode()
        return None

    frames = colours.frames(6)
    cameras = [frames, frames[:, :, :50], [jpeg(frames[0])[:700]] * 6, frames, frames]
    (first, narrow, junk, *rest), batches = run(server.url, "colours", cameras, rule)
    for results in (first, *rest):
        colours.check(results, range(6))
    assert [result.error.code for result in narrow + junk] == ["internal"] * 6 + ["damaged"] * 6
    assert is_mixed(batches)


@pytest.mark.parametrize(
    ("model", "options"), [("colours", {"mix_sources": False}), ("motion", {"hop": 2})]
)
def test_clips_and_those_who_ask_keep_requests_of_their_own(server, colours, model, options):
    cameras = [colours.frames(8, (40, 40 + number)) for number in range(4)]
    _, batches = run(server.url, model, cameras, **options)
    assert {len(set(batch.regions)) for batch in batches} == {1}


def test_what_may_be_mixed():
    def may_mix(workflow=False, **described):
        model = ModelFacts(
            {"model": "m", "task": "detect"} | described, StreamSettings(), Options(), workflow
        )
        return model.may_mix

    own = {"input": {"own_preprocess": True}}
    assert may_mix()
    assert not any([may_mix(own_stages=True), may_mix(workflow=True), may_mix(**own)])


@pytest.mark.slow
def test_archives_and_workflows_of_the_first_release_answer_each_camera(colours, tmp_path):
    cameras = np.zeros((12, 6, 128, 128, 3), np.uint8)
    for number, frames in enumerate(cameras):
        frames[:, 40:80, 6 * number : 6 * number + 40, number % 3] = 255
    store = shutil.copytree(FIRST_RELEASE, tmp_path / "old")
    with Server(store, tmp_path, ["bright_box", "colours", "crops", "crops-decode"]) as old:
        boxes, direct = run(old.url, "bright_box", cameras, track=True)
        crops, flowed = run(old.url, "crops", cameras, workflow=True)
    assert (is_mixed(direct), is_mixed(flowed)) == (True, False)
    for number in range(12):
        for results in (boxes[number], crops[number]):
            assert [result.index for result in results] == list(range(6))
            assert [r.boxes[0].box[0] for r in results] == pytest.approx([6 * number] * 6, abs=5)
        assert {result.boxes[0].id for result in boxes[number]} == {1}
        rotated = colours.name(number + 1)  # by the workflow's rotate_colours node
        assert {r.boxes[0].labels[0].label for r in crops[number]} == {rotated}


def test_a_workflow_gets_distinct_indices_and_may_answer_in_any_order():
    facts = ModelFacts({"model": "m", "task": "detect"}, StreamSettings(), Options(), True)
    shared = Shared(StreamSettings(), SimpleNamespace(facts=facts))
    entries = []
    for name, index in (("a", 7), ("b", 7), ("c", 2), ("a", 8), ("b", 8)):
        info = FrameInfo(index, index / 5, 0)
        frame = Encoded(info, f"{name}{index}".encode(), (4, 4))
        entries.append(BatchEntry(Lane(name, None, shared), WorkItem(infos=[info], frames=[frame])))
    batch = Batch(entries, facts)
    sent = FrameBatch.from_bytes(batch.body)
    assert sent.indices == [7, 9, 2, 8, 10]
    pairs = sorted(zip(sent.indices, sent.frames, strict=True))
    results = [Result(index=index, extra={"saw": frame.decode()}) for index, frame in pairs]
    reply = Prediction(model="m", source=Source(kind="images", frames=5), results=results)
    found = [answer.result for [answer] in batch.answers(reply)]
    assert [f"{r.source}{r.index}" for r in found] == ["a7", "b7", "c2", "a8", "b8"]
    assert [r.extra["saw"] for r in found] == ["a7", "b7", "c2", "a8", "b8"]
