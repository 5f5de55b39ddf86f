"""The frames that a request gets when it asks for tracks, and names no rate."""

import json
from itertools import pairwise
from types import SimpleNamespace

import pytest

from framelane.handlers.pipeline.inputs import quota
from framelane.handlers.pipeline.messages import Part, Request
from framelane.media.windows import as_asked
from framelane.wire import FrameBatch, Limits, Options
from framelane.workflows import crop_to_boxes, decode, merge, node, transform
from framelane.workflows.base import Place
from support.scenes import darting, scene
from support.videos import encode_video

DARTS = encode_video(darting(), rate=30)
GATE = "lines=gate:0.5,0,0.5,1"
FOUR = {"gate": {"left": 0, "right": 4}}


def indices(reply):
    return [result["index"] for result in reply["results"]]


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def test_frames_are_close_together_only_where_something_moves_fast(pipeline, ask):
    detector = pipeline("bright_box")
    [(_, reply)] = ask(detector, DARTS, options=GATE)
    assert (reply["summary"]["lines"], reply["warnings"]) == (FOUR, [])
    assert set(range(104, 117)) <= set(indices(reply))
    assert len([index for index in indices(reply) if 55 < index < 100]) <= 4
    assert not any("estimated" in result for result in reply["results"])
    pieces, parts = [], [Part("body", DARTS), Part("options", f"{GATE}&stream=true")]
    pieces += detector.answer([Request(parts=parts, send=pieces.append)])
    *results, last = map(json.loads, b"".join(piece.body for piece in pieces).splitlines())
    assert (results, last["summary"]) == (reply["results"], reply["summary"])


def test_a_slow_object_and_a_still_one_cost_few_frames(pipeline, ask):
    frames = [scene((20 + min(n, 300) // 2, 40, 80 + min(n, 300) // 2, 100)) for n in range(450)]
    [(_, reply)] = ask(pipeline("bright_box"), encode_video(frames, rate=30), options=GATE)
    assert (reply["summary"]["lines"]["gate"]["right"], reply["warnings"]) == (1, [])
    assert len(reply["results"]) <= 30
    assert max(b - a for a, b in pairwise(indices(reply))) <= 30


def test_a_still_stretch_costs_a_run_in_several_seconds_and_keeps_its_object(pipeline, ask):
    frames = [scene((300, 200, 400, 300), size=(480, 640))] * 300
    video = encode_video(frames, g=10, bf=0, preset="superfast")
    [(_, reply)] = ask(pipeline("bright_box"), video, options="zones=all:0,0,1,0,1,1,0,1")
    assert reply["summary"]["zones"] == {"all": {"visits": 1, "seconds": 29.9}}
    assert (len(reply["results"]) <= 12, reply["warnings"]) == (True, [])
    assert max(b - a for a, b in pairwise(indices(reply))) <= 80


@pytest.mark.parametrize(
    ("options", "defaults", "step"),
    [
        ("", {"fps": 1}, 30),
        (f"{GATE}&fps=1", {"fps": 1}, 30),
        (f"{GATE}&every=40", {"fps": 1}, 40),
        (f"{GATE}&auto_rate=false", {"fps": 1}, 30),
        (GATE, {"fps": 3}, 10),
        (GATE, as_asked(Options(fps=1)).given(), 30),
    ],
)
def test_a_rate_that_was_asked_for_is_obeyed(pipeline, ask, options, defaults, step):
    [(_, reply)] = ask(pipeline("bright_box", defaults=Options(**defaults)), DARTS, options=options)
    assert indices(reply) == list(range(0, 240, step))


def test_tracks_in_the_models_defaults_and_a_range_get_it_too(pipeline, ask):
    defaults = Options.parse({"fps": 1, "lines": "gate:0.5,0,0.5,1"})
    [(_, reply)] = ask(pipeline("bright_box", defaults=defaults), DARTS, options="start=3&end=6.5")
    assert reply["summary"]["lines"]["gate"]["right"] == 2
    assert (indices(reply)[0], indices(reply)[-1]) == (90, 194)


def test_adaptive_answers_every_frame_and_counts_the_same(pipeline, ask):
    [(_, reply)] = ask(pipeline("bright_box"), DARTS, options=f"{GATE}&adaptive=true")
    assert (reply["summary"]["lines"], indices(reply)) == (FOUR, list(range(240)))


@pytest.mark.parametrize("more", ["", "&adaptive=true"])
@pytest.mark.parametrize("most", [1, 3, 12, 40])
def test_it_stays_within_the_limit_on_results_and_reaches_the_end(pipeline, ask, most, more):
    limited = pipeline("bright_box", limits={"results": most})
    [(status, reply)] = ask(limited, DARTS, options=GATE + more)
    assert (status, "thinned" in codes(reply)) == (200, True)
    assert len(reply["results"]) <= most
    assert indices(reply)[-1] >= 200


def test_a_limit_that_the_still_stretches_make_room_for_costs_nothing(pipeline, ask):
    video = encode_video(darting(900, (400, 800)), rate=30)
    [(_, reply)] = ask(pipeline("bright_box", limits={"results": 300}), video, options=GATE)
    assert (reply["summary"]["lines"]["gate"]["right"], reply["warnings"]) == (2, [])


def through(node, most=2**28, options=GATE, **parents):
    parts = [Part(name, body) for name, body in parents.items()]
    request = Request(parts=parts, headers={"framelane-options": options})
    reply = node.answer(request, Place("flow__node", 1, most))
    assert reply.error is None
    return reply.body


def answer(model, body):
    model.name = f"flow__{model.name}"
    [reply] = model.answer([Request(parts=[Part("body", body)])])
    return reply.body


@pytest.mark.parametrize("most", [2**28, 2**21])  # the second holds nine raw frames
@pytest.mark.parametrize("first", [decode, transform.using(resize=128)])
def test_a_workflow_counts_the_same_even_if_its_frames_must_be_compressed(pipeline, first, most):
    frames = through(first, most, body=DARTS)
    assert len(FrameBatch.from_bytes(frames).frames) < 100
    reply = json.loads(answer(pipeline("bright_box"), frames))
    assert (reply["summary"]["lines"], reply["warnings"]) == (FOUR, [])


def test_a_node_that_cannot_pass_on_enough_frames_says_so(pipeline):
    frames = through(node(lambda frames: frames), 2**21, body=DARTS)
    assert "thinned" in codes(json.loads(answer(pipeline("bright_box"), frames)))


def test_a_nodes_own_rate_is_obeyed(pipeline):
    frames = through(decode.using(defaults={"fps": 1}), body=DARTS)
    assert indices(json.loads(answer(pipeline("bright_box"), frames))) == list(range(0, 240, 30))


def test_the_other_models_of_a_workflow_answer_the_detectors_frames(pipeline):
    frames = through(decode, body=encode_video(darting(90), rate=30))
    found = answer(pipeline("bright_box"), frames)
    merged = json.loads(through(merge, detect=found, classify=answer(pipeline(), frames)))
    assert (indices(merged), merged["warnings"]) == (indices(json.loads(found)), [])
    assert all({"boxes", "labels"} <= result.keys() for result in merged["results"])
    cropped = json.loads(answer(pipeline(), through(crop_to_boxes, decode=frames, detect=found)))
    boxes = [box for result in cropped["results"] for box in result["boxes"]]
    assert (len(boxes), all("labels" in box for box in boxes)) == (13, True)


@pytest.mark.parametrize("seconds_a_run", [0.01, 0.1, 1])
def test_a_busy_hour_is_spread_over_its_deadline_on_a_machine_of_any_speed(
    monkeypatch, seconds_a_run
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(quota, "time", clock)
    budget, used = quota.FrameQuota(Limits(seconds=300), 3600 * 15, began=0), []
    for _ in range(3600):
        clock.now += 0.02  # to decode a second of the video
        used.append(len(budget.offer(15)))
        clock.now += used[-1] * seconds_a_run
        budget.spend(used[-1], used[-1], used[-1] * seconds_a_run)
    assert (clock.now < 300, sum(used) <= 10_000, used[-1] > 0) == (True, True, True)
    assert sum(used) > 0.9 * min(10_000, 160 / seconds_a_run)
    assert sum(used[1800:]) > 0.2 * sum(used)
