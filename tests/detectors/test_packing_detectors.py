"""Packing a detector's file, and refusing one that does not fit."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from framelane.client import Client
from framelane.common.errors import UserError
from framelane.handlers import load_transform
from framelane.packing.output_check import check_outputs
from framelane.scripts.commands.pack import pack
from support.detectors import CENTRED, CORNERS, NAMES, SIDE, STAND_INS, StandIn, rfdetr
from support.pictures import spot
from support.server import Server


def check(pipeline):
    model = pipeline.model
    batch = torch.zeros(1, 3, SIDE, SIDE)
    check_outputs(batch, model.runtime(batch), model.config)


@pytest.mark.parametrize("name", STAND_INS)
def test_a_file_fits_its_own_family_and_no_other(load, name):
    pipeline = load(STAND_INS[name])
    check(pipeline)
    family, bare = pipeline.model.config.family, StandIn(STAND_INS[name].outputs)
    rivals = {"yolov5", "yolox", "rfdetr", "ultralytics"} - {family}
    others = [{"family": each} for each in sorted(rivals)]
    for settings in ({}, {"task": "detect"}, *others):
        with pytest.raises(UserError, match=f"pack it with --family {family}"):
            check(load(bare, **settings))
    check(load(bare, task="raw"))


@pytest.mark.parametrize(
    ("name", "settings", "advice"),
    [
        ("yolox", {"labels": "coco"}, "3 classes, but there are 80 labels"),
        ("yolox", {"family": "ultralytics"}, "--family yolox"),
        ("pose", {"family": "ultralytics", "labels": NAMES}, "keypoints"),
        ("pose, end to end", {"family": "ultralytics"}, "keypoints"),
    ],
)
def test_settings_that_do_not_fit_the_file_are_refused(load, name, settings, advice):
    with pytest.raises(UserError, match=advice):
        check(load(replace(STAND_INS[name], metadata={}), **settings))


def test_a_detector_with_no_family_is_asked_for_what_its_boxes_need(load):
    def detector(boxes, **given):
        outputs = {"boxes": boxes, "scores": np.zeros((*boxes.shape[:-2], 3, 7))}
        return load(StandIn(outputs, {"task": "detect"} | given))

    anchors, fractions = np.array([CORNERS] * 3000), np.array([CENTRED]) / SIDE
    with pytest.raises(UserError, match=r"3000 boxes.*give `nms`"):
        check(detector(anchors))
    with pytest.raises(UserError, match="xyxy_fraction"):
        check(detector(fractions))
    check(detector(anchors, nms=1))
    check(detector(fractions, box_format="cxcywh_fraction"))


def test_an_rtdetr_that_its_metadata_does_not_name_is_never_read_as_a_yolo(load):
    named = STAND_INS["rtdetr, best class"]
    unnamed = replace(named, metadata=named.metadata | {"head": ""})
    with pytest.raises(UserError, match="--family rtdetr"):
        check(load(unnamed))
    assert load(unnamed, family="rtdetr").model.config == load(named).model.config


@pytest.mark.parametrize(
    ("metadata", "advice"),
    [
        ({"schema_version": 2}, "version 2.*upgrade"),
        ({"input_shape": [1, 1, SIDE, SIDE]}, "1 channels"),
        ({"task": "backbone"}, "task: raw"),
        ({"outputs": {}}, "damaged.*export it again"),
    ],
)
def test_rfdetr_metadata_that_cannot_be_followed_is_refused(load, metadata, advice):
    with pytest.raises(UserError, match=advice):
        load(rfdetr((2, -9), {0: "cat"}, **metadata))


def test_rfdetr_poses_are_never_read_as_masks(load):
    outputs = STAND_INS["rfdetr"].outputs | {"keypoints": np.zeros((20, 17, 8, 7))}
    with pytest.raises(UserError, match="keypoints_per_class"):
        check(load(replace(STAND_INS["rfdetr"], outputs=outputs)))


def test_a_map_of_scores_is_not_a_classifier(load):
    with pytest.raises(UserError, match="task: raw"):
        check(load(StandIn({"output": np.zeros((3, 8, 8, 7))})))


def test_turned_boxes_are_refused_unless_they_are_wanted_raw(load):
    turned = replace(STAND_INS["raw"], metadata=STAND_INS["raw"].metadata | {"task": "obb"})
    with pytest.raises(UserError, match="task obb"):
        load(turned)
    assert load(turned, task="raw").model.config.family is None


def test_pack_names_what_is_missing(tmp_path):
    source = str(STAND_INS["yolox"].save(tmp_path / "mine.onnx"))
    with pytest.raises(UserError, match="--family yolox, and --labels"):
        pack(source, store=tmp_path)
    with pytest.raises(UserError, match=r"no file names\.txt.*coco"):
        pack(source, store=tmp_path, family="yolox", labels="names.txt")
    assert not list(tmp_path.glob("*.mar"))


@pytest.mark.heavy
def test_one_command_serves_a_detector(tmp_path):
    source, labels = STAND_INS["yolox"].save(tmp_path / "mine.onnx"), tmp_path / "names.txt"
    labels.write_text("\r\n".join(NAMES), "utf-8-sig")
    pack(str(source), store=tmp_path / "store", family="YOLOX", labels=str(labels))
    box = (80, 120, 320, 260)
    frames = [spot(box, size=size) for size in ((288, 512), (512, 340))]
    assert load_transform(tmp_path / "store" / "mine.mar")(frames)[:, 2].max() == 255
    with Server(tmp_path / "store", tmp_path / "server") as server, Client(server.url) as client:
        results = [*client.predict("mine", frames).results, *client.stream("mine", iter(frames))]
    assert len(results) == 4
    for result in results:
        [found] = result.boxes
        assert (found.label, found.box) == ("red box", pytest.approx(box, abs=2.5))
