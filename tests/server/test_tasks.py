"""Detectors and clip models, served."""

import numpy as np
import pytest

from framelane.wire import FrameBatch
from support.pictures import encode, plain, spot, tops
from support.videos import encode_video

FADE = encode_video([np.full((32, 32, 3), 20 + 10 * step, np.uint8) for step in range(20)])


def test_boxes_are_in_the_pixels_of_the_source(post):
    large = encode(spot((400, 100, 900, 500), size=(720, 1280)))  # decoded at a quarter
    [result] = post("bright_box", large).json()["results"]
    assert result["boxes"][0]["label"] == "bright"
    assert result["boxes"][0]["box"] == pytest.approx([400, 100, 900, 500], abs=10)
    assert post("bright_box", large, "threshold=0.95").json()["results"][0]["boxes"] == []


def test_boxes_of_a_shrunken_frame_come_back_through_its_region(post):
    batch = FrameBatch(frames=[spot((40, 60, 120, 180))], indices=[7], regions=[(0, 0, 960, 720)])
    [result] = post("bright_box", batch.to_bytes()).json()["results"]
    assert result["index"] == 7
    assert result["boxes"][0]["box"] == pytest.approx([120, 180, 360, 540], abs=8)


def test_a_clip_model_gets_one_even_clip_in_the_order_asked_for(post):
    reply = post("motion", FADE).json()
    [result] = reply["results"]
    assert (result["indices"], result["start"], result["end"]) == ([0, 6, 13, 19], 0, 1.9)
    assert tops(reply) == ["brighter"]
    assert tops(post("motion", FADE, "indices=19,13,6,0").json()) == ["darker"]


def test_windows_slide_and_say_what_they_leave(post):
    reply = post("motion", FADE, "window=4&hop=3&end=1.1").json()
    assert [r["indices"] for r in reply["results"]] == [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]]
    assert [warning["code"] for warning in reply["warnings"]] == ["skipped"]


def test_short_input_is_padded_with_its_last_frame(post):
    reply = post("motion", encode(plain(0, 50)) + encode(plain(0, 250))).json()
    assert reply["results"][0]["indices"] == [0, 1, 1, 1]
    assert [warning["code"] for warning in reply["warnings"]] == ["padded"]


def test_views_average_scores_and_are_refused_for_boxes(post):
    assert tops(post("motion", FADE, "views=10").json()) == ["brighter"]
    assert post("bright_box", FADE, "views=2").json()["error"]["code"] == "bad_option"
