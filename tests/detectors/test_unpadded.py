"""Detectors that run at about the frame's own shape."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from framelane.client.flow.model_facts import ModelFacts
from framelane.client.flow.settings import StreamSettings
from framelane.client.sending.shrinker import Shrinker
from framelane.handlers.config import ModelConfig
from framelane.handlers.model.hooks import Model
from framelane.handlers.model.transform import Transform
from framelane.handlers.pipeline.messages import Part, Request
from framelane.wire import FrameBatch, Options
from framelane.wire.errors import ConfigError
from framelane.workflows import decode
from framelane.workflows.base import Place
from support.detectors import SIDE, STAND_INS, StandIn
from support.pictures import encode, spot

BOX = (40, 60, 136, 130)
# Each frame's size, and the input's that it gets.
SIZES = {(144, 256): (96, 128), (256, 144): (128, 96), (256, 256): (128, 128)}


class Dynamic(StandIn):
    """A stand-in that takes any size, as an export with `dynamic=True` does."""

    least = 1

    def save(self, path):
        model = onnx.load(super().save(path))
        grown = onnx.parser.parse_graph(f"""
            grown (float[1, 3, height, width] frames) => () {{
                full = Constant<value = int64[4] {{1, 3, {SIDE}, {SIDE}}}>()
                none = Constant<value = int64[4] {{0, 0, 0, 0}}>()
                least = Constant<value = int64[1] {{{self.least}}}>()
                best, places = TopK<axis = 2>(frames, least)
                shape = Shape(frames)
                missing = Sub(full, shape)
                pads = Concat<axis = 0>(none, missing)
                images = Pad(frames, pads)
            }}""")
        steps = [*grown.node, *model.graph.node]
        model.graph.ClearField("node")
        model.graph.node.extend(steps)
        model.graph.input[0].CopyFrom(grown.input[0])
        onnx.save(model, path)
        return path


def dynamic(name):
    fixed = STAND_INS[name]
    return Dynamic(fixed.outputs, metadata=fixed.metadata | {"stride": 32})


def spy(pipeline):
    shapes, run = [], pipeline.model.runtime.run
    pipeline.model.runtime.run = lambda batch: shapes.append(batch.shape[2:]) or run(batch)
    return shapes


@pytest.mark.parametrize(
    ("size", "expected", "top"),
    [((1080, 1920), (384, 640), 12), ((480, 640), (480, 640), 0), ((5, 1280), (32, 640), 15)],
)
def test_a_frame_is_padded_only_to_the_stride(size, expected, top):
    prepare = Transform(ModelConfig.parse({"family": "ultralytics", "size": 640, "stride": 32}))
    frame = np.zeros((*size, 3), np.uint8)
    made = prepare([frame])[0, 0]
    assert (made.shape, int((made[:, 0] == 0).int().argmax())) == (expected, top)
    assert prepare([frame.transpose(1, 0, 2)])[0, 0].equal(made.T)


@pytest.mark.parametrize("name", ["pose", "segment", "end to end"])
def test_frames_of_several_shapes_get_together_what_they_get_alone(load, answer, name):
    pipeline = load(dynamic(name))
    shapes, frames = spy(pipeline), [spot(BOX, size=size) for size in SIZES]
    alone = [answer(pipeline, frame)["boxes"] for frame in frames]
    assert shapes == list(SIZES.values())
    for [found], (_, width) in zip(alone, SIZES, strict=True):
        assert found["box"] == list(BOX)
        if name == "pose":
            assert found["keypoints"] == [[40, 60, 0.75], [88, 130, 0.25]]
        if name == "segment":  # the mask is the part of the box in the frame's left half
            points = np.array(found["polygons"][0])
            assert [*points.min(0), *points.max(0)] == pytest.approx([40, 60, width / 2, 130], 0.03)
    body = FrameBatch(frames=frames * 2).to_bytes()
    [reply] = pipeline.answer([Request(parts=[Part("body", body)], headers={})])
    assert [each["boxes"] for each in json.loads(reply.body)["results"]] == alone * 2


@pytest.mark.parametrize("size", SIZES)
def test_a_client_or_a_node_may_shrink_the_frame_first(size):
    config = ModelConfig.parse({"family": "yolox", "size": 100, "stride": 32})
    frame = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    takes, prepare = config.model_input(), Transform(config)
    described = {"model": "yolox", "task": "detect", "input": takes.to_dict()}
    facts = ModelFacts(described, StreamSettings(), Options(), False)
    shrinker = Shrinker(facts.takes, crop=facts.centre_only)
    request = Request(parts=[Part("body", encode(frame, ".png"))], headers={})
    body = decode.using(**takes.early_scaling()).answer(request, Place("a__b", 1, 2**28)).body
    for early in (
        shrinker.shrink(frame, shrinker.size_for(size)),
        FrameBatch.from_bytes(body).frames[0],
    ):
        assert max(early.shape) == 100
        assert prepare([early]).equal(prepare([frame]))


def test_boxes_come_back_from_tiles_and_from_a_handlers_crop(load, answer):
    class Cropping(Model):
        def preprocess(self, frame):
            return super().preprocess(replace(frame, pixels=frame.pixels[20:, 16:]))

    frame = spot(BOX, size=(144, 256))
    for pipeline, options in (
        (load(dynamic("raw"), Cropping), ""),
        (load(dynamic("raw")), "tile=200"),
    ):
        shapes = spy(pipeline)
        [found] = answer(pipeline, frame, options)["boxes"]
        assert found["box"] == pytest.approx(BOX, abs=1.5)
        assert set(shapes) == {(96, 128)}


def test_the_padding_stays_where_the_file_or_the_config_needs_it(load):
    fixed, choosy = STAND_INS["raw"], dynamic("raw")
    choosy.least = 40
    assert load(choosy).model.config.stride == 64
    assert load(replace(fixed, metadata=choosy.metadata)).model.config.stride is None
    for given in ({"stride": 0}, {"resize": SIDE}, {"letterbox": "none"}):
        prepare = load(dynamic("raw"), **given).model.transform
        assert prepare([spot(BOX, size=(144, 256))]).shape[2:] == (SIDE, SIDE)
    with pytest.raises(ConfigError, match="stride goes with letterbox"):
        ModelConfig.parse({"size": 64, "stride": 32})
