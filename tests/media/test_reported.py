"""The stored files of tests/reported, and other files of the same kinds."""

import io
import json
import struct
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from framelane.media import decode, probe, read_video
from support.decoded import codes, numbers
from support.videos import encode_video, ffmpeg, jpeg, numbered

FOLDER = Path(__file__).parents[1] / "reported"
CASES = json.loads((FOLDER / "expected.json").read_text())
THREE = [numbered(n) for n in range(3)]


@pytest.mark.parametrize("size", [None, (48, 64)])
@pytest.mark.parametrize("name", CASES)
def test_reported_file(name, size):
    case, clip, facts = CASES[name], decode(FOLDER / name, size=size), probe(FOLDER / name)
    assert [facts.frames, facts.height, facts.width] == [case["frames"], *case["shape"]]
    assert clip.frames.shape[:3] == (case["frames"], *(size or case["shape"]))
    assert clip.warnings == []

    def mean(frame, box):
        x1, y1, x2, y2 = np.rint(np.multiply(box, clip.frames.shape[2:0:-1] * 2)).astype(int)
        return clip.frames[frame, y1:y2, x1:x2].mean((0, 1))

    for index, time in case.get("times", {}).items():
        assert clip.times[int(index)] == pytest.approx(time)
    for region in case.get("regions", {}).values():
        got = mean(region["frame"], region["box"])
        assert got == pytest.approx(region["rgb"], abs=case["tolerance"])
    if rising := case.get("rising"):
        assert np.diff([mean(0, box).mean() for box in rising["boxes"]]).min() >= rising["by"]


def with_clap(data, top, left, height, width):
    """An MP4 of 192x128 whose index comes last, with a clap box added to its sample entry."""
    terms = (width, 1, height, 1, 2 * left + width - 192, 2, 2 * top + height - 128, 2)
    clap, data = struct.pack(">I4s8i", 40, b"clap", *terms), bytearray(data)
    at = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(name, at)
        struct.pack_into(">I", data, at - 4, int.from_bytes(data[at - 4 : at]) + len(clap))
    data[at + 82 : at + 82] = clap
    return bytes(data)


@pytest.mark.parametrize("form", ["clap", "matroska", "header"])
@pytest.mark.parametrize(("quarters", "aspect"), [(0, 1), (1, 1), (2, 2), (3, 2)])
def test_a_crop_comes_before_the_aspect_and_the_rotation(form, quarters, aspect):
    source = ffmpeg(f"-vf setsar={aspect} -c:v libx264", "a.mp4", THREE)
    with av.open(io.BytesIO(source)) as container:
        wanted = next(container.decode(video=0)).to_ndarray(format="rgb24")[8:108, 22:182]
    if form == "header":
        crop = "crop_top=8:crop_bottom=20:crop_left=22:crop_right=10"
        source = ffmpeg(f"-c copy -bsf:v h264_metadata={crop}", "a.mp4", source)
    else:
        source = with_clap(source, 8, 22, 100, 160)
    file = io.BytesIO()
    with (
        av.open(io.BytesIO(source)) as given,
        av.open(file, "w", "matroska" if form == "matroska" else "mp4") as made,
    ):
        stream = made.add_stream_from_template(given.streams.video[0])
        stream.set_display_rotation(90 * quarters)
        for packet in given.demux():
            if packet.size:
                packet.stream = stream
                made.mux(packet)
    wanted = np.rot90(wanted.repeat(aspect, axis=1), quarters).astype(int)
    frame = decode(file.getvalue()).frames[0]
    assert frame.shape == wanted.shape
    assert np.abs(frame - wanted).mean() < 3


def test_a_crop_outside_the_picture_is_ignored():
    data = with_clap(encode_video(THREE), 100, 0, 100, 160)
    assert decode(data).frames.shape == (3, 128, 192, 3)


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg4", "libvpx-vp9"])
def test_an_index_that_omits_the_first_keyframe(codec):
    data = bytearray(encode_video(map(numbered, range(12)), codec=codec, g=6, keyint_min=6))
    at = data.rindex(b"stss") + 12
    data[at : at + 4] = data[at + 4 : at + 8]
    clip = decode(data)
    assert (numbers(clip), clip.warnings) == (list(range(12)), [])
    assert numbers(decode(data, indices=[3])) == [3]


@pytest.mark.parametrize(("stills", "frames"), [(3, 30), (12, 30)])
def test_a_clip_is_chosen_over_larger_stills(stills, frames):
    graph = f"[0]split[clip][s];[s]trim=end_frame={stills},setpts=N/TB,scale=256:192[stills]"
    settings = "-map [stills] -map [clip] -fps_mode passthrough -c:v:0 mjpeg -c:v:1 libx264"
    clip = decode(ffmpeg(f"-filter_complex {graph} {settings}", "a.mov"))
    assert numbers(clip) == list(range(frames))


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_highlights_stay_apart(transfer):
    ramp = np.array([0, 60, 130, 150, 170, 192], np.uint8) + (transfer != "smpte2084") * 60
    frame = np.broadcast_to(ramp.astype(np.uint8).repeat(32)[:, None], (32, 192, 3))
    tags = f"-pix_fmt yuv420p10le -color_primaries bt2020 -color_trc {transfer}"
    levels = decode(ffmpeg(f"-c:v libvpx-vp9 {tags}", "a.webm", [frame])).frames[0, 16, 16::32, 1]
    assert np.diff(levels.astype(int)).min() >= 2


@pytest.mark.parametrize(
    ("start", "between"),
    [
        (b"", b"--b\r\nContent-Type: image/jpeg\r\n\r\n"),
        (b"\r\n", b"--b\nContent-type: image/jpeg\nX-Timestamp: 1.5\n\n"),
        (b"HTTP/1.0 200 OK\r\nServer: cam\r\n\r\n", b"--b\r\n\r\n"),
    ],
)
def test_a_saved_camera_stream(start, between):
    data = start + b"".join(between + jpeg(frame) + b"\r\n" for frame in THREE)
    whole, cut = decode(data), decode(data[:-200])
    assert (numbers(whole), codes(whole)) == ([0, 1, 2], set())
    assert (numbers(cut), codes(cut)) == ([0, 1], {"damaged"})


@pytest.mark.parametrize("length", [1200, 2100, 3000, 3977, 5000])
def test_a_camera_card_recording_that_is_cut(length):
    data = (FOLDER / "camera_card.264").read_bytes()
    whole, cut = decode(data), decode(data[:length])
    assert 0 < len(cut.frames) < len(whole.frames)
    assert np.array_equal(cut.frames, whole.frames[: len(cut.frames)])
    assert codes(cut) == {"damaged"}


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
def test_an_animated_png_with_a_profile(mode):
    with Image.open(FOLDER / "profile_animated.png") as image:
        profile = image.info["icc_profile"]
    first, *rest = (Image.fromarray(frame).convert(mode) for frame in THREE)
    first.save(file := io.BytesIO(), "PNG", save_all=True, append_images=rest, icc_profile=profile)
    assert numbers(decode(file.getvalue())) == [0, 1, 2]


def test_read_video_takes_either_name_for_its_file():
    path = FOLDER / "crop_left.mp4"
    for given in ({"filename": path}, {"source": path}):
        assert read_video(**given, pts_unit="sec")[0].shape == (5, 96, 160, 3)
    for given in ({}, {"filename": path, "source": path}):
        with pytest.raises(TypeError, match="filename"):
            read_video(**given)
