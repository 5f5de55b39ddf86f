"""Each family's output comes back as boxes, outlines and poses in the source frame."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from framelane.handlers.config.presets import COCO, FAMILY_SETTINGS
from framelane.handlers.model.families import FAMILIES
from framelane.handlers.model.outlines import trace
from support.detectors import (
    CELLS,
    CENTRED,
    CLASSIFIER,
    ECHO,
    ONE,
    SIDE,
    STAND_INS,
    X1,
    Y1,
    StandIn,
    numbers,
    rfdetr,
    table,
)
from support.pictures import spot

BOX = (40, 60, 160, 130)
FRAME = spot(BOX, size=(144, 256))


def raw(rows):
    return replace(STAND_INS["raw"], outputs={"output0": table(CELLS, rows).swapaxes(0, 1)})


def labels(result, field="boxes"):
    return [each["label"] for each in result[field]]


def test_every_family_has_its_settings_and_its_reader():
    assert FAMILIES.keys() == FAMILY_SETTINGS.keys()


@pytest.mark.parametrize("name", STAND_INS)
def test_the_box_is_found_in_frames_of_any_shape(load, answer, name):
    pipeline = load(STAND_INS[name])
    for size in ((144, 256), (256, 171), (200, 200)):
        [found] = answer(pipeline, spot(BOX, size=size))["boxes"]
        assert (found["label"], found["score"]) == ("red box", pytest.approx(0.9, abs=1e-4))
        assert found["box"] == pytest.approx(BOX, abs=1.5)
        assert ("polygons" in found, "keypoints" in found) == ("segment" in name, "pose" in name)
    assert answer(pipeline, FRAME, "threshold=0.95")["boxes"] == []


@pytest.mark.parametrize("name", [name for name in STAND_INS if "segment" in name])
def test_a_mask_is_outlined_within_its_box(load, answer, name):
    [outline] = answer(load(STAND_INS[name]), FRAME)["boxes"][0]["polygons"]
    # The mask is the left half of the frame.
    corners = [[40, 60], [40, 130], [128, 60], [128, 130]]
    assert np.array(sorted(outline)) == pytest.approx(np.array(corners), abs=1)


def test_a_mask_in_two_pieces_has_two_outlines_with_the_larger_first():
    logits = np.full((32, 32), -1, np.float32)
    logits[2:6, 2:6] = logits[12:28, 10:30] = 1
    larger, smaller = trace(logits, (0, 0, 128, 128), (128, 128))
    assert cv2.contourArea(np.float32(larger)) == pytest.approx(64 * 80, rel=0.05)
    assert smaller.mean(0) == pytest.approx((16, 16), abs=1)
    assert trace(logits, (100, 0, 128, 30), (128, 128)) == []


@pytest.mark.parametrize("name", ["pose", "pose, end to end"])
def test_keypoints_are_in_source_pixels(load, answer, name):
    [found] = answer(load(STAND_INS[name]), FRAME)["boxes"]
    assert found["keypoints"] == [[40, 60, 0.75], [100, 130, 0.25]]


def test_an_rfdetr_pose_has_its_classs_points_and_a_score_that_allows_for_their_doubt(load, answer):
    # Each point has a variance of 1/64 on each axis. The first class has no points.
    sure = numbers(0, np.log(8), 0, np.log(8), 0)
    points = np.zeros((20, 6, 8, 7))
    points[3, 2:4] = [X1 / SIDE, Y1 / SIDE, 0 * ONE, *sure], [*numbers(0.5, 0.25, 9), *sure]
    pose = {"task": "keypoints", "num_keypoints_per_class": [0, 2, 1]}
    model = rfdetr((9, 0, -9), {1: "person", 2: "cat"}, {"keypoints": points}, **pose)
    [found] = answer(load(model), FRAME, "threshold=0.45")["boxes"]
    assert found.keys() == {"label", "score", "box", "keypoints"}
    assert found["label"] == "person"
    assert found["score"] == pytest.approx(0.5, abs=1e-4)  # odds of 0.5 * 32 ** 0.2
    expected = np.array([[40, 60, 0.5], [128, 36, 1]])
    assert np.array(found["keypoints"]) == pytest.approx(expected, abs=0.8)
    [found] = answer(load(model, trace_alpha=0.4), FRAME, "threshold=0.6")["boxes"]
    assert found["score"] == pytest.approx(2 / 3, abs=1e-4)


def test_labels_that_are_given_go_round_the_spare_classes(load, answer):
    last, first = rfdetr((-9, 2, 9), {0: "a", 1: "b"}), rfdetr((9, -9, 2), {1: "a", 2: "b"})
    for model in (last, first):
        assert labels(answer(load(model), FRAME)) == ["b"]
        assert labels(answer(load(model, labels=["hat", "head"]), FRAME)) == ["head"]


def test_nms_keeps_classes_apart_unless_the_config_says_otherwise(load, answer):
    two = raw({0: [*CENTRED, *numbers(0, 0.9, 0)], 1: [*ECHO, *numbers(0.8, 0, 0)]})
    assert labels(answer(load(two), FRAME)) == ["red box", "cat"]
    assert labels(answer(load(two, nms_across_classes=True), FRAME)) == ["red box"]
    assert labels(answer(load(STAND_INS["raw"], nms=1), FRAME)) == ["red box", "red box"]


def test_nms_works_on_a_detector_with_no_family(load, answer):
    outputs = {"boxes": np.array([ECHO, CENTRED]), "scores": np.array([numbers(0.7), numbers(0.8)])}
    plain = StandIn(outputs, {"task": "detect", "box_format": "cxcywh"})
    assert len(answer(load(plain), FRAME)["boxes"]) == 2
    assert [box["score"] for box in answer(load(plain, nms=0.5), FRAME)["boxes"]] == [0.8]


def test_what_lies_in_the_padding_is_cut_off(load, answer):
    rows = {0: numbers(64, 10, 40, 16, 0.9, 0, 0), 1: numbers(64, 30, 40, 20, 0, 0.8, 0)}
    assert [box["box"] for box in answer(load(raw(rows)), FRAME)["boxes"]] == [[88, 0, 168, 24]]


def test_nan_is_reported(load, answer):
    broken = raw({0: [*CENTRED, np.nan * ONE, *numbers(0, 0)]})
    assert answer(load(broken), FRAME)["code"] == "internal"


def test_coco_has_its_own_ids_for_rfdetr(load):
    names = load(STAND_INS["rfdetr"], labels="coco").model.config.labels
    assert (len(names), names[1], names[13], names[90]) == (91, "person", "stop sign", "toothbrush")
    assert load(STAND_INS["yolox"], labels="COCO").model.config.labels == COCO
    assert (len(COCO), COCO[0], COCO[11]) == (80, "person", "stop sign")


def test_an_ultralytics_classifier_keeps_its_own_scores(load, answer):
    pipeline = load(CLASSIFIER)
    assert (pipeline.model.config.resize, pipeline.model.config.letterbox) == (128, "none")
    assert answer(pipeline, FRAME, "top_k=1")["labels"] == [{"label": "red box", "score": 0.7}]


def test_classes_comes_before_top_k(load, answer):
    detector = load(raw({0: [*CENTRED, *numbers(0, 0.9, 0)], 1: [*ECHO, *numbers(0.8, 0, 0)]}))
    assert labels(answer(detector, FRAME, "classes=cat,dog&top_k=1")) == ["cat"]
    assert labels(answer(detector, FRAME, "classes=dog")) == []
    classifier = load(CLASSIFIER)
    assert answer(classifier, FRAME, "classes=cat,dog")["labels"] == [
        {"label": "dog", "score": 0.2},
        {"label": "cat", "score": 0.1},
    ]
    assert labels(answer(classifier, FRAME, "classes=cat,dog&top_k=1"), "labels") == ["dog"]


@pytest.mark.parametrize("stand_in", [STAND_INS["raw"], CLASSIFIER], ids=["detect", "classify"])
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("cats", "mean 'cat'?"),
        ("DOG", "mean 'dog'?"),
        ("box", "'red box'"),
        ("zzz", "cat, red box"),
    ],
)
def test_an_unknown_class_gets_the_nearest_names(load, answer, stand_in, name, advice):
    error = answer(load(stand_in), FRAME, f"classes=cat,{name}")
    assert error["code"] == "bad_option"
    assert advice in error["message"]


def test_a_model_with_no_labels_takes_class_numbers(load, answer):
    pipeline = load(STAND_INS["yolox"], labels=None)
    assert labels(answer(pipeline, FRAME, "classes=1")) == ["1"]
    assert "class numbers" in answer(pipeline, FRAME, "classes=cat")["message"]
