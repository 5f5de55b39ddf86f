"""Everything that scales a frame for a letterboxed model gives it the same pixels."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from framelane.client.flow.model_facts import ModelFacts
from framelane.client.flow.settings import StreamSettings
from framelane.client.sending.shrinker import Shrinker
from framelane.handlers.config import ModelConfig
from framelane.handlers.model.hooks import Model
from framelane.handlers.model.transform import Transform
from framelane.handlers.pipeline.messages import Part, Request
from framelane.media.geometry import Fit
from framelane.media.model_input import ModelInput
from framelane.wire import FrameBatch, Options
from framelane.wire.errors import ConfigError
from framelane.workflows import decode, transform
from framelane.workflows.base import Place
from support.detectors import STAND_INS
from support.pictures import encode, spot

BOX = (40, 60, 160, 130)
FRAME = spot(BOX, size=(144, 256))
SIZES = [(180, 321), (321, 180), (97, 97), (50, 31), (3, 900), (161, 100)]


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)


def config_of(family, **more):
    return ModelConfig.parse({"family": family, "size": [96, 128]} | more)


def through(node, frame, options=""):
    parts = [Part("body", encode(frame, ".png"))]
    request = Request(parts=parts, headers={"framelane-options": options})
    reply = node.answer(request, Place("flow__node", 1, 2**28))
    assert reply.error is None
    return reply.body


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("family", ["ultralytics", "yolox"])
def test_the_input_is_that_of_the_familys_recipe(family, size):
    frame, ratio = noise(size), min(96 / size[0], 128 / size[1])
    rows, columns = (max(1, (int if family == "yolox" else round)(side * ratio)) for side in size)
    top, left = (0, 0) if family == "yolox" else ((96 - rows) // 2, (128 - columns) // 2)
    expected = np.full((96, 128, 3), 114.0)
    expected[top : top + rows, left : left + columns] = cv2.resize(frame, (columns, rows))
    expected = expected[..., ::-1] if family == "yolox" else expected / 255
    made = Transform(config_of(family))([frame])[0].permute(1, 2, 0).numpy()
    assert np.abs(made - expected).max() < 1e-6


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("family", ["ultralytics", "yolox"])
def test_scaling_early_changes_nothing(family, size):
    config, frame = config_of(family), noise(size)
    takes, prepare = config.model_input(), Transform(config)
    described = {"model": family, "task": "detect", "input": takes.to_dict()}
    facts = ModelFacts(described, StreamSettings(), Options(), False)
    shrinker = Shrinker(facts.takes, crop=facts.centre_only)
    from_client = shrinker.shrink(frame, shrinker.size_for(size))
    [from_node] = FrameBatch.from_bytes(
        through(decode.using(**takes.early_scaling()), frame)
    ).frames
    assert from_node.shape[0] <= 96 >= from_client.shape[0]
    for early in (from_client, from_node):
        assert prepare([early]).equal(prepare([frame]))


@pytest.mark.parametrize("place", ["centre", "top_left"])
def test_a_scaled_frame_is_not_scaled_again(place):
    fit = Fit(size=(416, 416), letterbox=place)
    for width in range(20, 4000):
        scaled = fit.scaled((math.ceil(width * 0.56), width))
        assert fit.scaled(scaled) == scaled


def test_a_client_that_knows_no_letterbox_sends_whole_frames():
    takes = config_of("yolox").model_input()
    assert ModelInput.from_dict(takes.to_dict()) == takes
    known = {name: value for name, value in takes.to_dict().items() if "letterbox" not in name}
    assert Fit.from_dict(known).scaled((720, 1280)) == (720, 1280)


def test_a_jpeg_is_decoded_smaller_only_if_the_config_asks():
    assert config_of("yolox").model_input().least((720, 1280)) == (720, 1280)
    assert config_of("yolox", reduced_jpeg=True).model_input().least((720, 1280)) == (72, 128)


def test_frames_stay_whole_for_tiles():
    node = decode.using(**config_of("yolox").model_input().early_scaling())
    for body in (
        through(node, FRAME, "tile=64"),
        through(node.using(defaults={"tile": 64}), FRAME),
    ):
        assert np.array_equal(FrameBatch.from_bytes(body).frames[0], FRAME)


@pytest.mark.parametrize("flip", [None, "horizontal"])
def test_places_come_back_through_a_transform_node(load, answer, flip):
    body = through(transform.using(size=256, letterbox="centre", fill=7, flip=flip), FRAME)
    [padded] = FrameBatch.from_bytes(body).frames
    assert (padded[:56] == 7).all()
    [found] = answer(load(STAND_INS["pose"]), body)["boxes"]
    assert found["box"] == list(BOX)
    assert found["keypoints"][0][:2] == [160 if flip else 40, 60]


def test_boxes_come_back_after_a_custom_preprocess_that_calls_super(load, answer):
    class Cropping(Model):
        def preprocess(self, frame):
            return super().preprocess(replace(frame, pixels=frame.pixels[20:, 16:200]))

    for name in ("raw", "yolox"):
        [found] = answer(load(STAND_INS[name], Cropping), FRAME)["boxes"]
        assert found["box"] == pytest.approx(BOX, abs=1.5)


def test_mean_and_std_are_in_the_models_range_and_order():
    given = {"size": 2, "channels": "bgr", "pixel_range": 255, "mean": [10, 20, 30], "std": 2}
    made = Transform(ModelConfig.parse(given))([np.full((2, 2, 3), (130, 60, 20), np.uint8)])
    assert made[0, :, 0, 0].tolist() == [5, 20, 50]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"letterbox": "centre", "resize": 64}, "leave resize out"),
        ({"letterbox": "true"}, "centre, top_left"),
        ({"pixel_range": 255, "mean": 0.5, "std": 0.5}, "multiply"),
        ({"family": "yolo"}, "ultralytics, yolov5, yolox, rfdetr"),
        ({"keypoints": [17, 4]}, "number of points"),
    ],
)
def test_a_config_that_cannot_work_is_refused(given, advice):
    with pytest.raises(ConfigError, match=advice):
        ModelConfig.parse({"size": 32} | given)


def test_a_node_that_cannot_work_is_refused():
    for node, settings in (
        (decode, {"letterbox": "centre"}),
        (decode, {"size": 64}),
        (transform, {"letterbox": "centre", "size": 64, "resize": 80}),
    ):
        with pytest.raises(ConfigError, match="letterbox"):
            node.using(**settings)
