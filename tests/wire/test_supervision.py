import sys
from dataclasses import replace

import numpy as np
import pytest
import supervision as sv

from framelane.wire import Box, Notice, Result

SQUARE = [[10, 20], [49, 20], [49, 59], [10, 59]]
RESULT = Result(
    index=0,
    boxes=[
        Box("dog", 0.75, (10, 20, 50, 60), id=4, polygons=[SQUARE]),
        Box("кот", 0.5, (0, 0, 5, 5)),
    ],
)


def test_every_field_arrives():
    found = RESULT.to_supervision(["кот", "car", "dog"], size=(80, 100))
    assert found.xyxy.tolist() == [[10, 20, 50, 60], [0, 0, 5, 5]]
    assert found.confidence.tolist() == [0.75, 0.5]
    assert found.class_id.tolist() == [2, 0]
    assert found["class_name"].tolist() == ["dog", "кот"]
    assert found.tracker_id.tolist() == [4, -1]
    assert found.area.tolist() == [1600, 0]
    assert found.mask[0, 20:60, 10:50].all()


def test_supervision_draws_it_with_no_arguments_given():
    frame = np.zeros((80, 100, 3), np.uint8)
    found = replace(RESULT, pixels=frame).to_supervision()
    for annotator in (sv.MaskAnnotator(), sv.BoxAnnotator(), sv.LabelAnnotator()):
        assert annotator.annotate(frame.copy(), found).any()
    alone = Result(index=1, boxes=[Box("кот", 0.5, (0, 0, 5, 5))]).to_supervision()
    assert found.class_id[0] != found.class_id[1] == alone.class_id[0]
    assert (alone.tracker_id, alone.mask) == (None, None)


def test_an_empty_frame_is_empty_and_a_failed_one_is_an_error(monkeypatch):
    assert Result(index=0, boxes=[]).to_supervision().is_empty()
    with pytest.raises(ValueError, match="frame 3 has no answer: cut"):
        Result(index=3, error=Notice("damaged", "cut")).to_supervision()
    with pytest.raises(ValueError, match="no boxes"):
        Result(index=0, labels=[]).to_supervision()
    with pytest.raises(ValueError, match="'dog' is not in labels"):
        RESULT.to_supervision(["cat"])
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(ImportError, match="pip install supervision"):
        RESULT.to_supervision()
