"""What the client may do to a frame, by what the model says of its input."""

import numpy as np
import pytest
import torch

from framelane.client import Client
from framelane.client.flow import served_model
from framelane.client.flow.model_facts import ModelFacts
from framelane.client.flow.settings import StreamSettings
from framelane.client.sending.shrinker import Shrinker
from framelane.wire import FrameBatch, Options
from support.cameras import Gate

FRAME = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)


def shrinker(**takes):
    described = {"model": "m", "task": "classify", "input": {"size": [100, 100]} | takes}
    facts = ModelFacts(described, StreamSettings(), Options(), False)
    return Shrinker(facts.takes, crop=facts.centre_only)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_model_with_no_antialiasing_gets_none(interpolation):
    small = shrinker(interpolation=interpolation, antialias=False).shrink(FRAME, (100, 100))
    tensor = torch.from_numpy(FRAME).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(tensor, (100, 100), mode=interpolation)
    assert np.abs(small - expected[0].permute(1, 2, 0).clamp(0, 255).numpy()).max() <= 1.5


def test_frames_for_a_custom_preprocess_keep_their_size():
    assert shrinker().size_for((360, 640)) == (100, 100)
    assert shrinker(own_preprocess=True).size_for((360, 640)) == (360, 640)


@pytest.mark.parametrize(
    ("settings", "is_tunnel", "is_bare"),
    [({}, False, True), ({}, True, False), ({"compress": True}, False, False)],
)
def test_only_a_server_on_this_machine_gets_bare_pixels(
    server, colours, monkeypatch, settings, is_tunnel, is_bare
):
    if is_tunnel:
        monkeypatch.setattr(served_model, "this_machine", lambda: "another")
    with Gate(server.url) as gate, Client(gate.url) as client:
        colours.check(list(client.stream("colours", colours.frames(4), **settings)), range(4))
    sent = [frame for body in gate.bodies for frame in FrameBatch.from_bytes(body).frames]
    assert [isinstance(frame, np.ndarray) for frame in sent] == [is_bare] * 4
