"""Tuning detectors: what counts as a disagreement, the padding, and close calls."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from framelane.handlers.config import ModelConfig
from framelane.handlers.model.close_calls import close_boxes
from framelane.handlers.model.tuning import Tuning
from framelane.handlers.runtimes import Runtime
from framelane.handlers.runtimes.openvino_runtime import OpenVinoRuntime
from framelane.handlers.unpacking import unpack
from framelane.packing.build_folder import build_folder
from framelane.tuning.answers import FAINT, compare
from framelane.tuning.footage import read_inputs, split
from framelane.tuning.margins import box_margins
from framelane.tuning.repack import unpack_untuned, write_tuned
from framelane.tuning.trials import Judge
from framelane.tuning.unpadding import may_unpad, padded_to, write_unpadded
from framelane.wire import Result
from framelane.wire.results import Box
from support.pictures import encode, spot
from support.videos import encode_video

RELEASED = Path(__file__).parents[1] / "compatibility" / "0.1.0" / "store"
# A YOLOX that gives a box for each red cell of its coarsest grid.
CELLS = """
<ir_version: 9, opset_import: ["": 17]>
cells (float[1, 3, 128, 128] images) => (float[1, 336, 7] output) {{
    weights = Constant<value = float[7, 3, 1, 1] {{
        0, 0, 0,  0, 0, 0,  0, 0, 0,  0, 0, 0,  0, -0.05, 0.05,  0, 0, 0,  0, 0, 0}}>()
    bias = Constant<value = float[7] {{0.5, 0.5, 0, 0, -9, 0.9, 0.1}}>()
    zero = Constant<value = float {{0}}>()
    one = Constant<value = float {{1}}>()
    rows = Constant<value = int64[3] {{1, 7, -1}}>()
    coarse_rows = Constant<value = int64[3] {{1, 7, {count}}}>()
    seen = {look}
    a = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(images)
    b = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(images)
    c = AveragePool<kernel_shape = [32, 32], strides = [32, 32]>(seen)
    a2 = Conv(a, weights)
    b2 = Conv(b, weights)
    c2 = Conv(c, weights, bias)
    a3 = Reshape(a2, rows)
    b3 = Reshape(b2, rows)
    c3 = Reshape(c2, coarse_rows)
    fine = Concat<axis = 2>(a3, b3)
    blank = Mul(fine, zero)
    table = Concat<axis = 2>(blank, c3)
    clipped = Clip(table, zero, one)
    output = Transpose<perm = [0, 2, 1]>(clipped)
}}
"""
UPSIDE_DOWN = """Slice(images, last, end, down, last)"""


def cells(folder, count=-1, look="Identity(images)"):
    model = onnx.parser.parse_model(CELLS.format(count=count, look=look))
    for name, value in (("last", -1), ("end", -999), ("down", 2)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([value]), name))
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx")
    (folder / "framelane.yaml").write_text("family: yolox\nsize: 128\nlabels: [red, other]\n")
    return folder


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "wide.mp4"
    places = [(64 * (n % 4), 64 * (n % 2)) for n in range(12)]
    path.write_bytes(encode_video(spot((x, y, x + 64, y + 64), size=(128, 256)) for x, y in places))
    return path


def unpadded_candidates(folder, model, video):
    padded = Judge(model, *split(read_inputs(model, [video], 12)), 0.99)
    assert may_unpad(model, folder)
    stride = write_unpadded(model, folder)
    with padded_to(model, stride):
        model.runtime = Tuning(runtime="onnxruntime", stride=stride).load(folder, 1)
        judge = Judge(model, *split(read_inputs(model, [video], 12)), 0.99, padded)
        return list(judge.candidates(folder, 1))


def test_a_model_tuned_on_wide_frames_finds_objects_in_any(wide, load, ask, monkeypatch, tmp_path):
    monkeypatch.setattr(OpenVinoRuntime, "features", set)
    with build_folder() as build:
        kept = unpack_untuned(RELEASED / "colours.mar", build.content)
        kept.remove("model.pt2")
        (build.content / "model.pt2").unlink()
        folder = cells(build.content)
        candidates = unpadded_candidates(folder, load(folder).model, wide)
        agreeing = [each.tuning for each in candidates if each.agreement == 1]
        assert [(each.runtime, each.stride) for each in agreeing] == [
            ("onnxruntime", 32),
            ("openvino", 32),
        ]
        archive = write_tuned(build, kept, agreeing[0], "cells")
        assert unpack_untuned(archive, tmp_path / "again") == kept
        unpack(archive, tmp_path / "tuned")
    for tuning in agreeing:
        tuning.write(tmp_path / "tuned")
        tuned = load(tmp_path / "tuned")
        assert ask(tuned)["tuning"]["fallback"] is None
        for size, box in (
            ((128, 256), [192, 64, 256, 128]),
            ((256, 128), [64, 128, 128, 192]),
            ((256, 256), [128, 192, 192, 256]),
        ):
            frame = spot(box, size=size)
            assert tuned.model.transform([frame]).shape[2:] == (size[0] // 2, size[1] // 2)
            [result] = ask(tuned, encode(frame, ".png"), "")["results"]
            assert [found["box"] for found in result["boxes"]] == [box]
    # Where the tuning cannot be used, the padding comes back with the model that needs it.
    (tmp_path / "tuned/unpadded/model.onnx").unlink()
    [result] = ask(load(tmp_path / "tuned"), encode(frame[128:], ".png"), "")["results"]
    assert [found["box"] for found in result["boxes"]] == [[128, 64, 192, 128]]


def test_the_padding_stays_if_the_graph_or_the_answers_need_it(wide, load, tmp_path):
    for name in ("built in", "changing"):
        (tmp_path / name).mkdir()
    folder = cells(tmp_path / "built in", count=16)
    assert write_unpadded(load(folder).model, folder) is None
    folder = cells(tmp_path / "changing", look=UPSIDE_DOWN)
    tall = tmp_path / "tall.mp4"
    tall.write_bytes(encode_video([spot((0, 128, 64, 192), size=(192, 256))] * 12))
    [only] = unpadded_candidates(folder, load(folder).model, tall)
    assert (only.agreement, only.refusal) == (0, "it agrees too little")


def test_a_tuning_of_the_first_version_is_read(tmp_path):
    stored = {"version": 1, "runtime": "openvino", "margin": 0.5, "probabilities": False}
    (tmp_path / "tuning.json").write_text(json.dumps(stored))
    assert Tuning.read(tmp_path) == Tuning(version=1, runtime="openvino", margin=0.5)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("car", 0.9, 0), ("car", 0.7, 1), 1),
        (("car", 0.53, 0), ("car", 0.46, 1), 1),
        (("car", 0.8, 0), ("car", 0.46, 0), 2 / 3),
        (("car", 0.53, 0), ("car", 0.1, 0), 2 / 3),
        (("car", 0.53, 0), ("bus", 0.46, 0), 2 / 3),
        (("car", 0.9, 0), ("bus", 0.9, 0), 1 / 2),
        (("car", 0.9, 0), ("car", 0.9, 30), 1 / 2),
    ],
    ids=["moved", "hovering", "fallen far", "lost", "lost to another", "renamed", "elsewhere"],
)
def test_only_what_a_user_would_notice_is_a_disagreement(first, second, expected):
    def run(label, score, x):
        box = Box(label=label, score=score, box=[x, 0, x + 40, 40])
        steady = Box(label="dog", score=0.9, box=[100, 100, 140, 140])
        faint = [box] * (0.4 <= score < 0.5)
        return [Result(index=0, boxes=[steady] + [box] * (score >= 0.5), extra={FAINT: faint})]

    assert compare(run(*first), run(*second)) == pytest.approx(expected)
    assert compare(run(*second), run(*first)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "margin", "settings", "is_close"),
    [
        ([[0.9, 0.05], [0.1, 0.1]], 0.2, {}, False),
        ([[0.55, 0.52], [0.1, 0.1]], 0.05, {}, True),
        ([[0.51, 0.1], [0.49, 0.1]], 0.05, {}, False),  # these can only hover
        ([[0.9, 0.05], [0.35, 0.1]], 0.2, {}, True),
        ([[0.9, 0.05], [0.35, 0.1]], 0.2, {"defaults": {"threshold": 0.6}}, False),
        ([[0.9, 0.05], [0.1, 0.88]], 0.05, {"nms": 0.5}, False),
        ([[0.9, 0.05], [0.1, 0.88]], 0.05, {"nms": 0.5, "nms_across_classes": True}, True),
        ([[0.9, 0.05], [float("nan"), 0.1]], 0.05, {}, True),
    ],
)
def test_a_frame_is_run_again_if_an_object_could_change(scores, margin, settings, is_close):
    test = close_boxes(margin, ModelConfig.parse({"task": "detect", "size": 64} | settings))
    outputs = {
        "boxes": torch.tensor([0.0, 0, 40, 40]).expand(2, 2, 4),
        "scores": torch.tensor([scores, [[0.0, 0]] * 2]),
    }
    assert test(torch.zeros(2, 3, 64, 64), outputs).tolist() == [is_close, False]


def test_the_margin_is_as_wide_as_unsure_boxes_move():
    def run(move):
        scores = [0.6 + move] + [0.99] * 9
        return [Result(index=0, boxes=[Box(label="a", score=s, box=[0, 0, 9, 9])]) for s in scores]

    assert box_margins(run(0), run(0.03), 0.99) == [0.03, 0.1, 0.15, 0.25]
    assert box_margins(run(0), run(-0.2), 0.99) == [0.2, 0.25]
    assert box_margins(run(0), run(-0.2), 0.9)[0] == 0


class Confused(Runtime):
    """Stands in for bf16. In the first cell of the coarsest grid, the wrong label narrowly wins."""

    def __init__(self, runtime):
        self._runtime = runtime

    def run(self, batch):
        outputs = self._runtime(batch)
        outputs["output"][:, 320, 5:] = torch.tensor([0.85, 0.9])
        return outputs


def test_a_lower_precision_is_taken_with_its_close_calls(wide, load, ask, tmp_path, monkeypatch):
    monkeypatch.setattr(OpenVinoRuntime, "features", lambda: {"bf16"})
    real = OpenVinoRuntime.open
    monkeypatch.setattr(OpenVinoRuntime, "open", lambda path, *_: Confused(real(path, 1, "fp32")))
    folder = cells(tmp_path)
    expected = ask(load(folder), wide.read_bytes(), "every=1")
    model = load(folder).model
    candidates = Judge(model, *split(read_inputs(model, [wide], 12)), 0.99).candidates(folder, 1)
    *_, taken = (each for each in candidates if each.tuning.precision == "bf16")
    assert (taken.refusal, taken.agreement, taken.repeated) == (None, 1, 1 / 4)
    for tuning, agrees in ((taken.tuning, True), (replace(taken.tuning, margin=None), False)):
        tuning.write(folder)
        found = ask(load(folder), wide.read_bytes(), "every=1")
        labels = [[r["boxes"][0]["label"] for r in each["results"]] for each in (found, expected)]
        assert (labels[0] == labels[1]) == agrees
