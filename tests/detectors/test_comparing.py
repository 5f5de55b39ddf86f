"""An export, or a run in fp16, is judged by its answers."""

import pytest
import torch

from framelane.handlers.config import ModelConfig
from framelane.handlers.model.tasks import find_task
from framelane.packing.export import TOLERANCE
from framelane.tuning.answers import compare
from framelane.wire import Result
from support.detectors import STAND_INS
from support.pictures import spot

FP16 = 0.03
BATCH = torch.zeros(2, 3, 640, 640)


def same(settings, expected, found, tolerance=FP16):
    config = ModelConfig.parse({"size": 640} | settings)
    return find_task(config.task)(config).same_answers(BATCH, expected, found, tolerance)


def yolo_table():
    """As for a frame with nothing in it: boxes in pixels, and scores of 0.001 or less."""
    values = torch.rand(2, 7, 8400, generator=torch.Generator().manual_seed(0))
    return values * torch.tensor([640, 640, 200, 200, 1e-3, 1e-3, 1e-3])[:, None]


@pytest.mark.parametrize("tolerance", [TOLERANCE, FP16])
@pytest.mark.parametrize(
    "settings", [{"family": "ultralytics"}, {"task": "detect"}, {"task": "raw"}], ids=str
)
def test_scores_count_however_small_they_are_beside_the_boxes(settings, tolerance):
    table = yolo_table()
    zeroed = torch.cat([table[:, :4], 0 * table[:, 4:]], 1)
    swapped = table[:, [0, 1, 2, 3, 5, 6, 4]]
    assert same(settings, {"a": table}, {"b": table * (1 + tolerance / 100)}, tolerance)
    for wrong in (zeroed, swapped, table * torch.nan):
        assert not same(settings, {"a": table}, {"a": wrong}, tolerance)


def test_tuning_sees_zeroed_scores_in_raw_arrays():
    table = yolo_table()[0].numpy()
    zeroed = table * [[1], [1], [1], [1], [0], [0], [0]]
    first, second = ([Result.from_dict({"index": 0, "output": each})] for each in (table, zeroed))
    assert (compare(first, first), compare(first, second)) == (1, 0)


def test_tuning_counts_a_box_only_with_its_mask_and_its_pose():
    left, right = ([[[x, 0], [x + 50, 0], [x + 50, 100], [x, 100]]] for x in (0, 50))
    box = {"label": "a", "score": 0.9, "box": [0, 0, 100, 100], "polygons": left}
    box["keypoints"] = [[10, 10, 0.9], [50, 50, 0.1]]

    def agreement(**changes):
        runs = ([Result.from_dict({"index": 0, "boxes": [each]})] for each in (box, box | changes))
        return compare(*runs)

    assert agreement(keypoints=[[12, 12, 0.8], [90, 90, 0.1]]) == 1
    assert agreement(keypoints=[[40, 10, 0.9], [50, 50, 0.1]]) == 0
    assert agreement(polygons=right) == 0


@pytest.mark.parametrize("name", STAND_INS)
def test_each_family_agrees_with_itself_in_fp16_but_not_with_another_frame(load, name):
    model = load(STAND_INS[name]).model
    batch, other = (
        model.transform([spot(box, size=(128, 128))]) for box in ((8, 8, 60, 70), (30, 8, 90, 70))
    )
    outputs, same_answers = model.runtime(batch), model.framelane_task.same_answers
    assert same_answers(batch, outputs, {n: each.half() for n, each in outputs.items()}, FP16)
    assert not same_answers(batch, outputs, model.runtime(other), TOLERANCE)


def test_masks_and_poses_are_part_of_the_answer(load):
    for name, output, part in (("segment", "output1", slice(None)), ("pose", "output0", 7)):
        model = load(STAND_INS[name]).model
        batch = model.transform([spot((40, 40, 90, 90), size=(128, 128))])
        expected, found = model.runtime(batch), model.runtime(batch)
        found[output][:, part] = 0
        assert not model.framelane_task.same_answers(batch, expected, found, FP16)


def test_a_detectors_rows_may_swap_but_not_change():
    found, detect = (
        {"boxes": torch.rand(2, 5, 4), "scores": torch.rand(2, 5, 3)},
        {"task": "detect"},
    )
    detect["box_format"] = "cxcywh_fraction"
    assert same(detect, found, {name: rows.flip(1) for name, rows in found.items()})
    assert not same(detect, found, found | {"boxes": found["boxes"].flip(1)})


def test_one_huge_logit_excuses_no_change_of_label():
    logits = torch.tensor([[2.0, 0.0, -1e4]] * 2)
    assert same({}, {"output": logits}, {"output": logits + 0.01})
    assert not same({}, {"output": logits}, {"output": logits[:, [1, 0, 2]]})
