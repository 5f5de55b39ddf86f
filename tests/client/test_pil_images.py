"""A PIL image gets the answer that its file would."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence

from framelane.media import decode
from framelane.media.images.pillow import pixels_of
from framelane.wire import InputError
from support.pictures import plain, spot

GREY = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(8, 32))


def saved(image, kind, **settings):
    image.save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


@pytest.mark.parametrize(
    "mode", ["L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV", "I", "F"]
)
def test_a_mode_keeps_its_greys(mode):
    assert np.array_equal(pixels_of(GREY.convert(mode)), GREY.convert("RGB"))


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_is_taken(mode):
    assert pixels_of(Image.new(mode, (5, 3))).shape == (3, 5, 3)


@pytest.mark.parametrize(("kind", "white"), [("u2", 65535), ("i4", 65535), ("f4", 1)])
def test_deep_greys_are_scaled_and_not_clipped(kind, white):
    deep = Image.fromarray((np.asarray(GREY) / 255 * white).astype(kind))
    assert np.abs(pixels_of(deep).astype(int) - GREY.convert("RGB")).max() <= 1


def test_what_is_clear_is_white():
    assert pixels_of(Image.new("RGBA", (1, 1))).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_a_turned_photo_is_set_upright_once(kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    data = saved(Image.fromarray(spot((0, 0, 16, 16), size=(32, 64))), kind, exif=exif)
    [upright] = decode(data).frames
    for change in (lambda same: same, ImageOps.exif_transpose, lambda one: one.convert("RGB")):
        found = pixels_of(change(Image.open(io.BytesIO(data))))
        assert np.array_equal(found[..., 0] > 128, upright[..., 0] > 128)


def test_an_image_that_cannot_be_used_is_refused_with_the_cause():
    cut = Image.open(io.BytesIO(saved(Image.effect_noise((64, 64), 50), "PNG")[:500]))
    signed = Image.new("F", (2, 2), -3)
    for image, cause in [(cut, "truncated"), (signed, "from -3"), (Image.new("L", (0, 4)), "crop")]:
        with pytest.raises(InputError, match=cause):
            pixels_of(image)


def test_predict_and_stream_take_one_a_list_or_an_iterator(client, colours):
    images = [
        Image.fromarray(plain(n)).convert(mode) for n, mode in enumerate(["P", "CMYK", "RGBA"])
    ]
    first, *rest = (Image.fromarray(plain(n)) for n in range(3))
    gif = saved(first, "GIF", save_all=True, append_images=rest)
    for ask in (lambda *given: client.predict(*given).results, client.stream):
        colours.check(ask("colours", images[0]), [0])
        colours.check(ask("colours", images), range(3))
        colours.check(ask("colours", [images[0], plain(1)]), range(2))
        colours.check(ask("colours", ImageSequence.Iterator(Image.open(io.BytesIO(gif)))), range(3))
    colours.check(client.stream("colours", {"door": images[0]}, bgr=True), [0])
