"""Videos come out upright, with square pixels and in the right colours."""

import io
import struct

import av
import numpy as np
import pytest

from framelane.media import decode
from support.decoded import check_video, numbers
from support.videos import PATCH, encode_video, ffmpeg, numbered, numbered_video, patch_on, remux

# A display matrix's (a, b, c, d), and how a camera that writes it stores the upright picture.
TURNS = {
    (1, 0, 0, 1): lambda frame: frame,
    (-1, 0, 0, 1): np.fliplr,
    (1, 0, 0, -1): np.flipud,
    (-1, 0, 0, -1): lambda frame: np.rot90(frame, 2),
    (0, 1, -1, 0): lambda frame: np.rot90(frame, 1),
    (0, -1, 1, 0): lambda frame: np.rot90(frame, -1),
    (0, 1, 1, 0): lambda frame: frame.transpose(1, 0, 2),
    (0, -1, -1, 0): lambda frame: np.rot90(frame, 2).transpose(1, 0, 2),
}
SIX = [numbered(n) for n in range(6)]


def with_matrix(mp4, matrix):
    a, b, c, d = (value << 16 for value in matrix)
    at = mp4.index(b"tkhd") + 44
    return mp4[:at] + struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30) + mp4[at + 36 :]


@pytest.mark.parametrize("matrix", TURNS, ids=str)
@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_rotation_and_mirroring(matrix, format):
    data = with_matrix(encode_video(map(TURNS[matrix], SIX), g=3), matrix)
    check_video(data if format == "mp4" else remux(data, format), range(6), planned=True)


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [("libx265", "yuv420p10le"), ("libsvtav1", "yuv420p"), ("prores", "yuv422p10le"),
     ("libvpx-vp9", "yuv420p"), ("mpeg4", "yuv420p"), ("mjpeg", "yuvj420p")],
)  # fmt: skip
def test_rotation_in_other_codecs(codec, pix_fmt):
    format = "mov" if codec == "prores" else "mp4"
    data = encode_video(map(np.rot90, SIX), codec=codec, pix_fmt=pix_fmt, format=format)
    check_video(with_matrix(data, (0, 1, -1, 0)), range(6))


def test_rotation_stated_in_the_bitstream():
    stored = encode_video((np.rot90(frame, -1) for frame in SIX), g=3)
    turn = "h264_metadata=display_orientation=insert:rotate=90"
    check_video(ffmpeg(f"-c copy -bsf:v {turn}", "a.mkv", stored), range(6))


@pytest.mark.parametrize(
    ("codec", "name"),
    [("libx264", "a.ts"), ("libx264", "a.h264"), ("libx264", "a.flv"), ("libx265", "a.ts"),
     ("libx265", "a.mp4"), ("mpeg4", "a.avi"), ("libvpx-vp9", "a.webm"), ("prores", "a.mov"),
     ("mjpeg", "a.avi"), ("wmv2", "a.wmv")],
)  # fmt: skip
def test_wide_pixels(codec, name):
    data = ffmpeg(f"-vf scale=96:128,setsar=2 -c:v {codec} -q:v 2", name, SIX)
    check_video(data, range(6), warns=None)


@pytest.mark.parametrize(
    ("arguments", "name", "width"),
    [("-aspect 4:3", "a.dv", 768), ("-aspect 16:9 -flags +ilme+ildct -bf 2 -q:v 2", "a.vob", 1024),
     ("-aspect 16:9 -c:v mpeg2video -q:v 2", "a.mxf", 1024)],
)  # fmt: skip
def test_standard_definition(arguments, name, width):
    data = ffmpeg(f"-r 25 INPUT -s 720x576 -pix_fmt yuv420p {arguments}", name, SIX[:4])
    check_video(data, range(4), size=(576, width), rate=25, planned=True)


def test_narrow_pixels():
    check_video(ffmpeg("-vf scale=288:128,setsar=2/3", "a.mp4", SIX), range(6))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("in_bitstream", ["1", "3"])
def test_the_containers_aspect_overrules_the_bitstreams(name, in_bitstream):
    stored = ffmpeg(f"-vf scale=96:128,setsar={in_bitstream}", "a.h264", SIX)
    stored = ffmpeg("-bf 0", "a.mp4", stored)
    check_video(ffmpeg("-c copy -aspect 3:2", name, stored), range(6))


def test_wide_pixels_with_rotation():
    stored = ffmpeg("-vf scale=64:192,setsar=2", "a.mp4", [np.rot90(frame) for frame in SIX])
    check_video(with_matrix(stored, (0, 1, -1, 0)), range(6))


@pytest.mark.parametrize("size", [(127, 191), (130, 194)])
@pytest.mark.parametrize("codec", ["libvpx-vp9", "mpeg4"])
def test_odd_sizes(size, codec):
    check_video(numbered_video(6, size, codec=codec, b="1M"), range(6), size=size)


@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize(
    ("matrix", "codec", "name"),
    [("smpte170m", "libx264", "a.mp4"), ("bt709", "libx264", "a.ts"),
     ("bt2020nc", "libx265 -pix_fmt yuv420p10le", "a.mkv"), ("bt709", "libvpx-vp9", "a.webm"),
     ("bt709", "ffv1", "a.mkv"), ("bt709", "libvpx", "a.webm"),
     ("bt709", "libaom-av1 -cpu-used 8", "a.mp4")],
)  # fmt: skip
def test_colour_matrix_and_range(matrix, codec, name, levels):
    convert = f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={levels}"
    tags = f"-colorspace {matrix} -color_range {levels}"
    data = ffmpeg(f"-vf {convert} -pix_fmt yuv420p -c:v {codec} -b:v 2M {tags}", name, SIX)
    for size in (None, (64, 96)):
        for frame in decode(data, size=size).frames:
            assert np.abs(patch_on(frame) - PATCH).max() <= 5
            assert abs(int(frame[12, -5, 1]) - 20) <= 4


@pytest.mark.parametrize(
    ("transfer", "codec", "name"),
    [("smpte2084", "libx265", "a.mp4"), ("arib-std-b67", "libvpx-vp9", "a.webm")],
)
def test_hdr_is_mapped_to_sdr(transfer, codec, name):
    convert = "zscale=tin=bt709:pin=bt709:min=gbr:rin=pc:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = f"-colorspace bt2020nc -color_primaries bt2020 -color_trc {transfer}"
    filters = f"format=gbrp,{convert}:t={transfer},format=yuv420p10le"
    data = ffmpeg(f"-vf {filters} -c:v {codec} {tags}", name, SIX)
    with av.open(io.BytesIO(data)) as container:
        unmapped = next(container.decode(video=0)).to_ndarray(format="rgb24")
    assert np.abs(patch_on(unmapped) - PATCH).max() > 40
    clip = decode(data)
    assert numbers(clip) == list(range(6))
    assert np.abs(patch_on(clip.frames[0]) - PATCH).max() <= 30
    assert np.array_equal(decode(data, indices=[4]).frames[0], clip.frames[4])


@pytest.mark.parametrize("tags", ["matrix_coefficients=3", "transfer_characteristics=0",
                                  "colour_primaries=0", "matrix_coefficients=0"])  # fmt: skip
def test_reserved_colour_tags_count_as_none(tags):
    data = ffmpeg(f"-c copy -bsf:v h264_metadata={tags}", "a.mp4", encode_video(SIX))
    check_video(data, range(6))


def test_grey_and_transparent_video():
    grey = decode(encode_video(SIX, codec="ffv1", format="matroska", pix_fmt="gray")).frames
    assert np.array_equal(grey[..., 0], grey[..., 2])
    assert abs(int(grey[0, 70, 150, 0]) - 90) <= 2
    check_video(
        encode_video(SIX, codec="prores_ks", format="mov", pix_fmt="yuva444p10le"), range(6)
    )
