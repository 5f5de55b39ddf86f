"""Transparency in every format, TIFF, AVIF and HEIC, and the order of images' names."""

import io
import tarfile
import zipfile

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from framelane.media import decode, probe
from framelane.media.datasets.sample import frames_in
from framelane.media.discovery import images_in
from framelane.wire import InputError, Limits
from support.decoded import codes, numbers
from support.videos import numbered

# Three bands of one colour: clear, half clear and solid.
BANDS = np.full((32, 96, 4), (200, 0, 100, 0), np.uint8)
BANDS[:, 32:64, 3], BANDS[:, 64:, 3] = 128, 255
ON_WHITE = np.array([(255, 255, 255), (227, 127, 177), (200, 0, 100)])


def saved(image, format, **settings):
    image, file = Image.fromarray(image) if isinstance(image, np.ndarray) else image, io.BytesIO()
    if format == "HEIF":
        settings["enc_params"] = {"preset": "ultrafast"}
        pillow_heif.encode(image.mode, image.size, image.tobytes(), file, **settings)
    else:
        image.save(file, format, **settings)
    return file.getvalue()


def pages(*shown):
    first, *rest = (Image.fromarray(numbered(n)) for n in shown)
    return saved(first, "TIFF", save_all=True, append_images=rest)


def check_bands(data, wanted=ON_WHITE, bands=(0, 1, 2)):
    for size in (None, (16, 48)):
        for frame in decode(data, size=size).frames:
            got = frame[8, frame.shape[1] // 6 :: frame.shape[1] // 3]
            assert np.abs(got - wanted)[list(bands)].max() <= 6


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_transparency_is_shown_on_white(format):
    check_bands(saved(BANDS, format))


def test_other_ways_to_store_transparency():
    bgra = cv2.cvtColor(BANDS, cv2.COLOR_RGBA2BGRA)
    check_bands(cv2.imencode(".png", bgra.astype(np.uint16) * 257)[1].tobytes())
    check_bands(cv2.imencode(".bmp", bgra)[1].tobytes())
    check_bands(saved(BANDS, "WEBP", lossless=True))
    check_bands(saved(Image.fromarray(BANDS).quantize(), "PNG"))
    check_bands(saved(BANDS[..., 1::2].copy(), "PNG"), np.array([[255], [127], [0]]))
    keyed, shades = BANDS[..., 3].copy(), np.array([[255], [128], [255]])
    check_bands(saved(keyed, "PNG", transparency=0), shades)
    check_bands(saved(keyed.astype(np.uint16) * 257, "PNG", transparency=0), shades)
    check_bands(saved(np.dstack([keyed] * 3), "PNG", transparency=(0, 0, 0)), shades)
    bgra[..., 3] = 0  # a fourth channel that is not in use
    check_bands(cv2.imencode(".bmp", bgra)[1].tobytes(), ON_WHITE[2])


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_transparent_animations(format):
    later = BANDS.copy()
    later[-1, -1, :3] = 0
    data = saved(BANDS, format, save_all=True, append_images=[Image.fromarray(later)])
    check_bands(data, bands=(0, 2) if format == "GIF" else (0, 1, 2))


@pytest.mark.parametrize(
    ("codec", "layout", "format"),
    [
        ("prores_ks", "yuva444p10le", "mov"),
        ("qtrle", "argb", "mov"),
        ("ffv1", "bgra", "matroska"),
        ("libvpx-vp9", "yuva420p", "webm"),
        ("libvpx", "yuva420p", "webm"),
    ],
)
def test_transparent_video(codec, layout, format):
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream(codec, 10, {"auto-alt-ref": "0"})
        stream.height, stream.width, stream.pix_fmt = 32, 96, layout
        for frame in [*(av.VideoFrame.from_ndarray(BANDS, "rgba") for _ in range(3)), None]:
            container.mux(stream.encode(frame))
    assert probe(file.getvalue()).frames == 3
    check_bands(file.getvalue())


@pytest.mark.parametrize("orientation", [1, 2, 3, 6, 7])
@pytest.mark.parametrize("format", ["TIFF", "AVIF", "HEIF"])
def test_photos_are_upright(format, orientation):
    image = Image.fromarray(numbered(5))
    (exif := image.getexif())[0x0112] = orientation
    data = saved(image, format, exif=exif.tobytes())
    upright, facts = np.array(ImageOps.exif_transpose(image), int), probe(data)
    [frame] = decode(data).frames
    assert frame.shape == upright.shape == (facts.height, facts.width, 3)
    assert np.abs(frame - upright).mean() < 4


@pytest.mark.parametrize("format", ["TIFF", "AVIF", "HEIF"])
def test_a_photo_that_is_cut_or_too_large(format):
    data = saved(numbered(5), format)
    for length in (40, len(data) - 60):
        with pytest.raises(InputError) as caught:
            decode(data[:length])
        assert caught.value.code == "damaged"
    with pytest.raises(InputError, match="frame_pixels"):
        decode(data, limits=Limits(frame_pixels=1000))


def test_kinds_of_tiff():
    grey = numbered(5)[..., 1]
    for values in (grey, grey.astype(np.uint16) * 257, grey.astype(np.float32) / 255):
        assert np.array_equal(decode(saved(values, "TIFF")).frames[0, ..., 0], grey)
    for settings in ({"compression": "tiff_lzw"}, {"compression": "jpeg"}, {"big_tiff": True}):
        assert numbers(decode(saved(numbered(5), "TIFF", **settings))) == [5]
    assert numbers(decode(saved(Image.fromarray(numbered(5)).convert("CMYK"), "TIFF"))) == [5]
    with pytest.raises(InputError, match="which is white"):
        decode(saved(grey.astype(np.float32), "TIFF"))
    with pytest.raises(InputError, match="raw file"):
        decode(saved(grey, "TIFF", tiffinfo={254: 1}))


def test_no_page_of_a_tiff_is_lost_in_silence():
    clip = decode(pages(3, 4, 5))
    assert (numbers(clip), clip.warnings) == ([3, 4, 5], [])
    assert numbers(decode(pages(3, 4, 5), indices=[2, 0])) == [5, 3]
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.tif", pages(3, 4))
        archive.writestr("a.nef", pages(9))
    clip = decode(file.getvalue())
    assert numbers(clip) == [3]
    assert codes(clip) == {"skipped"}
    assert "several pages" in clip.warnings[1].message


def test_images_of_every_kind_have_one_order_everywhere(tmp_path):
    names = ["frame.tif", "Frame-1.avif", "frame-2.HEIC", "frame-10.jpg", "frame_a.png"]
    for n, format in enumerate(["TIFF", "AVIF", "HEIF", "JPEG", "PNG"]):
        (tmp_path / names[n]).write_bytes(saved(numbered(n), format))
    tar, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as one, zipfile.ZipFile(zipped, "w") as other:
        for name in reversed(names):
            one.add(tmp_path / name, name)
            other.write(tmp_path / name, name)
    assert numbers(decode(tar.getvalue())) == numbers(decode(zipped.getvalue())) == [0, 1, 2, 3, 4]
    assert (
        images_in(tmp_path, pytest.fail)
        == frames_in(tmp_path)
        == [tmp_path / name for name in names]
    )
