from dataclasses import replace

import cv2
import pytest

from framelane.handlers.model.transform import Transform, as_tensor, scale_shrunk
from framelane.handlers.unpacking import read_config
from support.pictures import photos


@pytest.mark.parametrize("size", [(360, 640), (640, 360), (270, 480), (300, 1201), (120, 213)])
@pytest.mark.parametrize("views", [1, 2, 10])
@pytest.mark.parametrize("rounding", ["nearest", "down"])
def test_scaling_only_around_the_crop_shifts_nothing(store, size, views, rounding):
    config = replace(read_config(store / "resnet18.mar"), crop_rounding=rounding)
    images = as_tensor(cv2.resize(photos()[0], size[::-1]))[None]
    whole, part = (Transform(config).fit(images, views, shrunk) for shrunk in (False, True))
    assert len(part) == views
    for expected, found in zip(whole, part, strict=True):
        assert found.shape == (1, 3, 224, 224)
        assert (found.int() - expected).abs().max() <= 2


@pytest.mark.parametrize("size", [(360, 640), (640, 360), (270, 480), (300, 1201), (120, 213)])
@pytest.mark.parametrize("views", [1, 10])
@pytest.mark.parametrize("crop", [(224, 224), (235, 235), (200, 235)])
def test_a_shrunk_frame_gives_the_same_input_if_a_node_scales_it(store, size, views, crop):
    transform = Transform(replace(read_config(store / "resnet18.mar"), size=crop))
    images = as_tensor(cv2.resize(photos()[0], size[::-1]))[None]
    from_node = scale_shrunk(images, transform.config.fit.scaled(size), "bicubic")
    direct, through_node = (transform.fit(each, views, True) for each in (images, from_node))
    for expected, found in zip(direct, through_node, strict=True):
        assert found.shape == (1, 3, *crop)
        assert found.equal(expected)
