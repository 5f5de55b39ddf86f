"""Single images and images end to end."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from framelane.media import decode, probe
from framelane.wire import InputError
from support.decoded import codes, numbers
from support.videos import PATCH, jpeg, numbered, numbered_video, patch_on, png


def saved(image, format, **settings):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        file, format, **settings
    )
    return file.getvalue()


def check(data, number=5, tolerance=8):
    clip = decode(data)
    assert numbers(clip) == [number]
    assert clip.frames.shape == (1, 128, 192, 3)
    assert (clip.times, clip.warnings) == ([None], [])
    assert tolerance is None or np.abs(patch_on(clip.frames[0]) - PATCH).max() <= tolerance
    assert numbers(decode(data, size=(32, 48))) == [number]
    return clip.frames[0]


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(
    ("format", "order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">"), ("WEBP", "<")]
)
def test_exif_orientation(orientation, format, order):
    exif = Image.Exif()
    exif.endian, exif[0x0112] = order, orientation
    data = saved(numbered(5), format, exif=exif, lossless=True, quality=95)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    [frame] = decode(data).frames
    assert frame.shape == upright.shape == (probe(data).height, probe(data).width, 3)
    assert np.abs(frame.astype(int) - upright).mean() < 1
    [small] = decode(data, size=(40, 24)).frames
    assert (
        np.abs(
            small - cv2.resize(upright, (24, 40), interpolation=cv2.INTER_AREA).astype(int)
        ).mean()
        < 6
    )


@pytest.mark.parametrize(
    ("format", "mode", "settings"),
    [
        ("JPEG", "RGB", {"subsampling": 0}),
        ("JPEG", "RGB", {"subsampling": 1, "progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "RGB", {"restart_marker_blocks": 3}),
        ("JPEG", "RGB", {"comment": b"\xff\xd9\xff\xd8\xff\xe0\0 and more words"}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "CMYK", {"progressive": True}),
        ("JPEG", "L", {}),
        ("PNG", "P", {}),
        ("PNG", "P", {"transparency": 200}),
        ("PNG", "RGBA", {}),
        ("PNG", "LA", {}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("BMP", "RGB", {}),
        ("BMP", "RGBA", {}),
        ("BMP", "P", {}),
        ("BMP", "L", {}),
    ],
)
def test_colour_modes(format, mode, settings):
    image = Image.fromarray(numbered(5))
    image = image.quantize() if mode == "P" else image.convert(mode)
    check(saved(image, format, **settings), tolerance=None if mode[0] == "L" else 8)


@pytest.mark.parametrize("sampling", ["411", "440"])
def test_rare_chroma_sampling(sampling):
    factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    settings = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor]
    check(cv2.imencode(".jpg", numbered(5)[..., ::-1], settings)[1].tobytes())


@pytest.mark.parametrize("channels", [[2, 1, 0], [2, 1, 0, 0], 1])
def test_sixteen_bits(channels):
    deep = numbered(5)[..., channels].astype(np.uint16) * 257
    if deep.shape[2:] == (4,):
        deep[..., 3] = 65535  # opaque
    frame = check(cv2.imencode(".png", deep)[1].tobytes(), tolerance=None)
    assert np.array_equal(frame[..., 1], numbered(5)[..., 1])


def test_one_bit():
    check(saved(Image.fromarray(numbered(5)[..., 1] > 110), "PNG"), tolerance=None)


def with_thumbnail(n):
    block = b"Exif\0\0II*\0\x08\0\0\0" + bytes(6) + jpeg(numbered(99, (32, 48)))
    return b"\xff\xd8\xff\xe1" + (len(block) + 2).to_bytes(2) + block + jpeg(numbered(n))[2:]


def two_pictures(n):
    return saved(numbered(n), "MPO", save_all=True, append_images=[Image.fromarray(numbered(99))])


def without_huffman_tables(n):
    data = jpeg(numbered(n))
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


def motion_photo(n):
    return jpeg(numbered(n)) + numbered_video(3, codec="mjpeg", pix_fmt="yuvj420p")


QUIRKS = [
    with_thumbnail,
    two_pictures,
    without_huffman_tables,
    motion_photo,
    pytest.param(lambda n: jpeg(numbered(n)) + bytes(333), id="padding"),
    pytest.param(lambda n: jpeg(numbered(n)) + np.random.default_rng(n).bytes(9999), id="noise"),
    pytest.param(lambda n: jpeg(numbered(n))[:-2], id="no_end_marker"),
    pytest.param(lambda n: png(numbered(n)) + b"trailing words", id="png_trailer"),
    pytest.param(lambda n: b"\xff\xd8\xff\xff" + jpeg(numbered(n))[2:], id="fill_bytes"),
    pytest.param(lambda n: saved(numbered(n), "WEBP"), id="webp"),
    pytest.param(lambda n: saved(numbered(n), "BMP"), id="bmp"),
]


@pytest.mark.parametrize("make", QUIRKS)
def test_what_cameras_add_is_not_a_frame(make):
    check(make(5))
    clip = decode(b"".join(make(n) for n in range(4)), threads=2)
    assert (numbers(clip), clip.warnings) == ([0, 1, 2, 3], [])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP"])
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_a_cut_image_is_damaged(format, share):
    data = saved(numbered(5), format)
    with pytest.raises(InputError) as caught:
        decode(data[: int(len(data) * share)])
    assert caught.value.code == "damaged"


@pytest.mark.parametrize("encode", [jpeg, png])
def test_a_cut_image_among_others_fails_alone(encode):
    images = [encode(numbered(n, (32, 48))) for n in range(3)]
    for end in range(8, len(images[1]) - 20):
        clip = decode(images[0] + images[1][:end] + images[2], threads=1)
        assert (clip.indices, numbers(clip), codes(clip)) == ([0, 2], [0, 2], {"damaged"}), end


def test_a_corrupt_jpeg_carries_a_warning():
    data = jpeg(numbered(5))
    middle = (data.index(b"\xff\xda") + len(data)) // 2
    assert codes(decode(data[:middle] + data[middle + 60 :])) == {"damaged"}


def test_images_of_other_sizes_take_the_size_of_the_first():
    clip = decode(jpeg(numbered(1)) + png(numbered(2, (64, 80))))
    assert (clip.frames.shape, numbers(clip)) == ((2, 128, 192, 3), [1, 2])
    assert codes(clip) == {"resized"}


def test_an_animated_webp_says_that_only_its_first_picture_was_read():
    rest = [Image.fromarray(numbered(n)) for n in (6, 7)]
    clip = decode(saved(numbered(5), "WEBP", save_all=True, append_images=rest))
    assert (numbers(clip), codes(clip)) == ([5], {"skipped"})
