"""`adaptive=true` through the pipeline, beside the plain run of the same model."""

import json
import threading
import time

import cv2
import numpy as np
import pytest
import torch

from framelane.analysis.agreement import Agreement
from framelane.handlers.model.hooks import Model
from framelane.handlers.pipeline.inputs import adaptive
from framelane.handlers.pipeline.messages import Part, Request
from framelane.media.video.picture import Painter
from framelane.wire import FrameBatch, Prediction
from framelane.workflows import crop_to_boxes, decode
from framelane.workflows.base import Place
from support.pictures import plain
from support.scenes import passing, scene
from support.videos import encode_video, png

ADAPTIVE = "every=1&adaptive=true"


class Patches(Model):
    """Finds each bright patch, with its corners as an outline and its middle as a pose."""

    runs = 0
    with_shapes = False

    def inference(self, batch):
        self.runs += len(batch)
        return batch[:, 0]

    def postprocess(self, output, sample):
        boxes = []
        for x, y, w, h, _ in cv2.connectedComponentsWithStats((output > 127).byte().numpy())[2][1:]:
            x1, y1, x2, y2 = box = sample.to_source([x, y, x + w, y + h])
            shapes = {
                "keypoints": torch.tensor([[(x1 + x2) / 2, (y1 + y2) / 2, 1]]),
                "polygons": [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]]],
            }
            boxes.append(
                {"label": "patch", "score": 0.9, "box": box} | (shapes if self.with_shapes else {})
            )
        return {"boxes": boxes}


@pytest.fixture(scope="module")
def square():
    return encode_video(passing(), preset="ultrafast")


@pytest.fixture
def predict(ask):
    def send(model, body, options=ADAPTIVE):
        [(status, reply)] = ask(model, body, options=options)
        assert status == 200, reply
        return Prediction.from_dict(reply)

    return send


def agreement_of(first, second):
    total = Agreement()
    for a, b in zip(first.results, second.results, strict=True):
        assert (a.index, a.time) == (b.index, b.time)
        total.add(a, b)
    return total.value


def test_every_frame_is_answered_with_few_runs_and_the_same_events(pipeline, predict, square):
    model, line = pipeline("bright_box", Patches), "&lines=gate:0,0.5,1,0.5"
    quick = predict(model, square, ADAPTIVE + line)
    runs, whole = model.model.runs, predict(model, square, "every=1" + line)
    assert agreement_of(quick, whole) == 1
    counts = quick.summary.pop("adaptive")
    assert counts == {"frames": 150, "runs": runs, "saved": 150 - runs, "checks": 3, "agreement": 1}
    assert sum(result.estimated for result in quick.results) == 150 - runs > 120
    [ours], [theirs] = (reply.summary.pop("tracks") for reply in (quick, whole))
    assert ours.pop("crossings") == [pytest.approx(theirs.pop("crossings")[0], abs=0.05)]
    assert not quick.results[ours.pop("best")["index"]].estimated
    assert (ours | {"best": theirs["best"]}, quick.summary) == (theirs, whole.summary)
    assert quick.summary["lines"] == {"gate": {"up": 0, "down": 1}}
    for ours, theirs in zip(quick.results, whole.results, strict=True):
        assert ours.estimated or ours.boxes == theirs.boxes


@pytest.mark.parametrize("start", [1, 13, 22, 47, 57])
def test_a_small_thing_that_shows_for_three_frames_is_found(pipeline, predict, start):
    frames = []
    for n in range(60):  # it shows beside something that moves, and on top of nothing else
        brief = [(200, 20, 206, 26)] * (start <= n < start + 3)
        frames.append(scene((20 + n // 2, 60, 70 + n // 2, 120), *brief))
    found = predict(pipeline("bright_box", Patches), encode_video(frames, preset="ultrafast"))
    assert [r.index for r in found.results if len(r.boxes) == 2] == [*range(start, start + 3)]
    assert found.summary["adaptive"]["saved"] > 35


def test_tiles_make_it_look_closer(pipeline, predict):
    dot = [(700, 100, 704, 104)]
    frames = [scene(*dot * (9 <= n < 12), size=(256, 2048)) for n in range(20)]
    body = encode_video(frames, preset="ultrafast", crf=10)
    model = pipeline("bright_box", Patches)
    found = predict(model, body, ADAPTIVE + "&tile=256")
    assert [r.index for r in found.results if r.boxes] == [9, 10, 11]
    assert found.summary["adaptive"]["saved"] > 5


def test_a_brief_change_of_colour_alone_is_found_in_images(pipeline, predict):
    red, green = (np.full((48, 64, 3), c, np.uint8) for c in [(200, 50, 50), (50, 126, 50)])
    frames = [png(green if 30 <= n < 33 else red) for n in range(50)]
    found = predict(pipeline(), FrameBatch(frames=frames).to_bytes())
    assert [r.index for r in found.results if r.labels[0].label == "green"] == [30, 31, 32]
    assert found.summary["adaptive"]["saved"] > 35


def test_embeddings_are_blended(pipeline, predict):
    fade = [np.full((48, 64, 3), (100 + n, 80, 40), np.uint8) for n in range(50)]
    body = FrameBatch(frames=[png(frame) for frame in fade]).to_bytes()
    model = pipeline("colours", task="embed")
    quick, whole = predict(model, body), predict(model, body, "every=1")
    assert quick.summary["adaptive"]["saved"] > 35
    for ours, theirs in zip(quick.results, whole.results, strict=True):
        assert ours.embedding == pytest.approx(theirs.embedding, rel=0.02)


def test_masks_and_poses_move_with_their_boxes(pipeline, predict, square):
    model = pipeline("bright_box", type("Shapes", (Patches,), {"with_shapes": True}))
    quick, whole = predict(model, square), predict(model, square, "every=1")
    assert any(result.estimated for result in quick.results[55:95])
    for ours, theirs in zip(quick.results, whole.results, strict=True):
        for name in ("box", "keypoints", "polygons"):
            wanted = np.array(getattr(theirs.boxes[0], name))
            assert np.array(getattr(ours.boxes[0], name)) == pytest.approx(wanted, abs=3)


def test_it_skips_less_when_its_checks_fail(pipeline, predict):
    class Fickle(Model):
        def postprocess(self, output, sample):  # the samples agree, and the rest do not
            return {"labels": [{"label": "ab"[sample.index % 3 > 0], "score": 1}]}

    body = encode_video([plain(0)] * 400, preset="ultrafast")
    found = predict(pipeline(kind=Fickle), body)
    estimated = [result.estimated for result in found.results]
    assert sum(estimated[:48]) > 2 * sum(estimated[-192:]) / 4
    assert found.summary["adaptive"]["agreement"] < 0.7


def test_a_handlers_own_fields_are_never_stale(pipeline, predict):
    class Level(Model):
        def postprocess(self, output, sample):
            return {"level": round(float(output[0]), 1)}

    body = encode_video([plain(0, 4 * min(n, 40)) for n in range(90)], preset="ultrafast")
    quick, whole = (predict(pipeline(kind=Level), body, o) for o in (ADAPTIVE, "every=1"))
    for ours, theirs in zip(quick.results, whole.results, strict=True):
        assert ours.extra["level"] == pytest.approx(theirs.extra["level"], abs=0.21)
    assert quick.summary["adaptive"]["saved"] > 30


def test_broken_repeated_and_unordered_frames_keep_their_places(pipeline, predict):
    frames = [png(plain(0))] * 20 + [b"\x89PNG\r\n\x1a\nbroken"] + [png(plain(2, size=(9, 9)))] * 9
    chosen = [*range(29, -1, -1), 7]
    options = f"adaptive=true&indices={','.join(map(str, chosen))}"
    found = predict(pipeline(), FrameBatch(frames=frames).to_bytes(), options)
    assert [r.index for r in found.results] == chosen
    tops = [r.labels[0].label if r.labels else None for r in found.results]
    assert tops == ["blue"] * 9 + [None] + ["red"] * 21
    counts = found.summary["adaptive"]
    assert (counts["frames"], counts["runs"] + counts["saved"]) == (30, 29)


def test_requests_that_share_the_model_or_stream_get_the_same_reply(pipeline, ask, square):
    model = pipeline("bright_box", Patches)
    [alone] = ask(model, square, options=ADAPTIVE)
    assert ask(model, square, b"junk", square, options=ADAPTIVE)[::2] == [alone, alone]
    pieces, headers = [], {"framelane-options": ADAPTIVE + "&stream=true"}
    request = Request(parts=[Part("body", square)], headers=headers, send=pieces.append)
    pieces.append(model.submit(request).result(30))
    *results, last = map(json.loads, b"".join(piece.body for piece in pieces).splitlines())
    assert len(pieces) > 2
    assert (results, last["summary"]) == (alone[1]["results"], alone[1]["summary"])


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv420p10le"])
def test_only_the_frames_that_are_run_are_converted(pipeline, predict, monkeypatch, layout):
    body, painted, paint = (
        encode_video(passing(60), pix_fmt=layout, preset="ultrafast"),
        [],
        Painter.paint,
    )
    monkeypatch.setattr(Painter, "paint", lambda *given: painted.append(1) or paint(*given))
    model = pipeline("bright_box", Patches)
    quick = predict(model, body)
    assert len(painted) == quick.summary["adaptive"]["runs"] < 30
    assert agreement_of(quick, predict(model, body, "every=1")) == 1


def test_large_frames_make_shorter_blocks(pipeline, predict, monkeypatch, square):
    monkeypatch.setattr(adaptive, "BLOCK_BYTES", 2**20)
    found = predict(pipeline("bright_box", Patches), square)
    marks = "".join(" x"[result.estimated] for result in found.results)
    assert 3 < max(map(len, marks.split())) < 2**20 / (144 * 256 * 1.5)


def test_a_workflow_crops_estimated_boxes_too(pipeline, predict):
    def run(node, options="", **parents):
        parts = [Part(name, body) for name, body in parents.items()]
        request = Request(parts=parts, headers={"framelane-options": options})
        return node.answer(request, Place("flow__node", 1, 2**28)).body

    frames = run(decode, ADAPTIVE, body=encode_video(passing(40), preset="ultrafast"))
    found = json.dumps(predict(pipeline("bright_box", Patches), frames, "").to_dict()).encode()
    reply = predict(pipeline(), run(crop_to_boxes, decode=frames, detect=found), "")
    assert [len(result.boxes[0].labels) for result in reply.results] == [3] * 40
    assert reply.summary["adaptive"]["saved"] == sum(r.estimated for r in reply.results) > 20


@pytest.mark.parametrize("code", ["abandoned", "internal"])
def test_a_request_that_ends_early_leaves_no_thread(pipeline, square, code):
    class Breaks(Patches):
        def postprocess(self, output, sample):
            seen.append(sample.index)
            assert code == "abandoned" or sample.index < 48
            return super().postprocess(output, sample)

    seen, headers = [], {"framelane-options": ADAPTIVE}
    gone = (lambda: len(seen) > 1) if code == "abandoned" else None
    request = Request(parts=[Part("body", square)], headers=headers, gone=gone)
    [reply] = pipeline("bright_box", Breaks).answer([request])
    assert reply.error.code == code
    until = time.monotonic() + 20
    while any("framelane-ahead" in thread.name for thread in threading.enumerate()):
        assert time.monotonic() < until
        time.sleep(0.01)


def test_boxes_below_the_threshold_stay_out_of_the_reply(pipeline, predict):
    class Fading(Model):
        def inference(self, batch):
            scores = torch.tensor([[0.9, 0.47, 0]]).repeat(len(batch), 1)
            scores[:, 2] = batch[:, 0].float().mean((1, 2)) / 255
            boxes = torch.tensor([[[0.0, 0, 9, 9], [20, 20, 40, 40], [60, 60, 90, 90]]])
            return {"boxes": boxes.repeat(len(batch), 1, 1), "scores": scores, "labels": 0 * scores}

    body = FrameBatch(frames=[png(plain(0, 100 + n)) for n in range(60)]).to_bytes()
    model = pipeline("bright_box", Fading)
    quick, whole = (
        predict(model, body, f"threshold=0.5&adaptive={on}") for on in ("true", "false")
    )
    assert [len(r.boxes) for r in quick.results] == [len(r.boxes) for r in whole.results]
    assert [len(r.boxes) for r in quick.results] == [1] * 28 + [2] * 32
    assert all(a.estimated or a == b for a, b in zip(quick.results, whole.results, strict=True))
    assert quick.summary["adaptive"]["saved"] > 20
