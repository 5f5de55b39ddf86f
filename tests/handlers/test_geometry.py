"""Which part of a frame the model saw, and frames of odd shapes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from framelane.handlers.config import ModelConfig
from framelane.handlers.model.hooks import Model
from framelane.handlers.model.transform import Transform, as_tensor, scale
from framelane.wire import InputError
from support.pictures import encode, spot

BOX = (130, 70, 190, 150)


def hooked(preprocess):
    return type("Hooked", (Model,), {"preprocess": preprocess})


def sliced(*slices):
    return lambda model, frame: Model.preprocess(model, replace(frame, pixels=frame.pixels[slices]))


def padded(model, frame):
    square = np.pad(frame.pixels, ((40, 40), (0, 0), (0, 0)))
    return scale(as_tensor(square)[None], (128, 128), "bilinear")[0], (0, -40, 320, 280)


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda model, frame: Model.preprocess(model, frame).flip(0),
        sliced(np.s_[30:200], np.s_[100:]),
        sliced(np.s_[::2], np.s_[299:50:-1], np.s_[::-1]),
        lambda model, frame: scale(as_tensor(frame.pixels)[None], (128, 128), "bilinear")[0],
        padded,
    ],
    ids=["super", "slice", "mirrored slice", "stretch", "stated padding"],
)
def test_boxes_come_back_to_the_source_after_a_custom_preprocess(pipeline, ask, preprocess):
    cropping = pipeline("bright_box", hooked(preprocess), resize=140)
    cropping.model.transform = Transform(cropping.model.config)
    [(_, reply)] = ask(cropping, encode(spot(BOX), ".png"))
    assert reply["results"][0]["boxes"][0]["box"] == pytest.approx(BOX, abs=2.6)


def test_a_box_that_reaches_into_the_padding_ends_at_the_frame(pipeline, ask):
    def white_padding(model, frame):
        return torch.full((3, 128, 128), 255, dtype=torch.uint8), (0, -40, 320, 280)

    [(_, reply)] = ask(pipeline("bright_box", hooked(white_padding)), encode(spot(BOX)))
    assert reply["results"][0]["boxes"][0]["box"] == [0, 0, 320, 240]


@pytest.mark.parametrize("shape", [(3, 200), (200, 3), (1, 40)])
def test_a_sliver_gives_the_crop_that_scaling_it_whole_would(shape):
    config = ModelConfig.parse({"size": 56, "resize": 64, "interpolation": "bicubic"})
    images = as_tensor(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))[None]
    size = config.fit.scaled(shape)
    top, left, _, _ = config.fit.window(size)
    whole = scale(images, size, "bicubic")
    views = Transform(config).fit(images, views=6)
    corners = [(top, left), (0, 0), (size[0] - 56, size[1] - 56)]
    for view, (y, x) in zip(views[::2], corners, strict=True):
        # Noise enlarged 21 times changes by about 5 levels a pixel, so this is half a pixel.
        assert (view.float() - whole[..., y : y + 56, x : x + 56]).abs().mean() < 3
        assert view.untyped_storage().nbytes() == 3 * 56 * 56


def test_a_sliver_is_refused_by_a_model_that_would_take_all_of_it():
    with pytest.raises(InputError, match="max_side") as raised:
        Transform(ModelConfig.parse({"resize": 64}))([np.zeros((1, 1500, 3), np.uint8)])
    assert raised.value.code == "too_large"


def test_raw_outputs_cannot_take_the_place_of_a_results_own_fields(pipeline):
    from framelane.client.http.replies import parse_reply
    from framelane.handlers.pipeline.messages import Part, Request

    class Named(Model):
        def inference(self, batch):
            return dict.fromkeys(("index", "error", "boxes"), super().inference(batch))

    request = Request(parts=[Part("body", encode(spot(BOX)))])
    [reply] = pipeline(kind=Named, task="raw").answer([request])
    [result] = parse_reply(reply.body, reply.content_type).results
    assert (result.index, result.error) == (0, None)
    assert result.extra.keys() == {"output_index", "output_error", "boxes"}
