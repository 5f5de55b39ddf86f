"""What the client may do to a frame, by what the model says of its input."""

import numpy as np
import pytest
import torch

from framelane.client.flow.settings import StreamSettings
from framelane.client.sending.model_facts import ModelFacts
from framelane.wire import Options

FRAME = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)


def shrinker(**takes):
    described = {"model": "m", "task": "classify", "input": {"size": [100, 100]} | takes}
    return ModelFacts.of(described, StreamSettings(), Options(), False).shrinker()


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_model_with_no_antialiasing_gets_none(interpolation):
    small = shrinker(interpolation=interpolation, antialias=False).shrink(FRAME, (100, 100))
    tensor = torch.from_numpy(FRAME).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(tensor, (100, 100), mode=interpolation)
    assert np.abs(small - expected[0].permute(1, 2, 0).clamp(0, 255).numpy()).max() <= 1.5


def test_frames_for_a_custom_preprocess_keep_their_size():
    assert shrinker().size_for((360, 640)) == (100, 100)
    assert shrinker(own_preprocess=True).size_for((360, 640)) == (360, 640)
