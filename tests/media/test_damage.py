"""A damaged video is answered as far as it goes, and never in silence."""

import functools
import io

import av
import numpy as np
import pytest

from framelane.media import decode, iter_frames
from framelane.wire import InputError
from support.decoded import codes, numbers
from support.videos import encode_video, ffmpeg, numbered, remux

FILES = {
    "h264-mp4": {"format": "mp4"},
    "h264-fragments": {"format": "mp4"},
    "h264-mkv": {"format": "matroska"},
    "h264-ts": {"format": "mpegts"},
    "h264-flv": {"format": "flv"},
    "h264-avi": {"format": "avi"},
    "hevc-mkv": {"format": "matroska", "codec": "libx265", "preset": "ultrafast"},
    "hevc-ts": {"format": "mpegts", "codec": "libx265", "preset": "ultrafast"},
    "vp9-webm": {"format": "webm", "codec": "libvpx-vp9", "cpu-used": 8, "deadline": "realtime"},
    "vp8-live": {"format": "webm", "codec": "libvpx", "b": "1M"},
    "av1-mkv": {"format": "matroska", "codec": "libsvtav1"},
    "mpeg2-ps": {"format": "vob", "codec": "mpeg2video", "bf": 2, "b": "1M"},
    "mpeg2-ts": {"format": "mpegts", "codec": "mpeg2video", "bf": 2, "b": "1M"},
    "mpeg4-avi": {"format": "avi", "codec": "mpeg4", "b": "1M"},
    "mjpeg-avi": {"format": "avi", "codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "wmv": {"format": "asf", "codec": "wmv2", "b": "1M"},
    "gif": {"format": "gif", "codec": "gif", "pix_fmt": "rgb8"},
}


@functools.cache
def clean(name):
    """A file with enough noise for its frames to outweigh its headers, and those frames."""
    frames = [numbered(n) for n in range(30)]
    for n, frame in enumerate(frames):
        frame[80:, 128:] = np.random.default_rng(n).integers(0, 256, (48, 64, 1))
    data = encode_video(frames, g=10, **FILES[name])
    if name == "h264-mp4":
        data = ffmpeg("-c copy -movflags faststart", "a.mp4", data)
    elif name == "h264-fragments":
        data = remux(data, "mp4", movflags="frag_keyframe+empty_moov")
    elif name == "vp8-live":
        data = remux(data, "webm", live="1")
    clip = decode(data)
    assert not clip.warnings
    return data, clip.frames


def outcomes(data):
    return [decode(data, threads=threads) for threads in (1, 2)]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("share", [0.45, 0.8])
def test_a_cut_file_gives_its_start_and_a_warning(name, share):
    data, frames = clean(name)
    one, two = outcomes(data[: int(len(data) * share) | 1])
    for clip in (one, two):
        assert "damaged" in codes(clip)
        assert 5 <= len(clip.frames) < 30
        assert np.array_equal(clip.frames[:5], frames[:5])
        assert numbers(clip) == sorted(set(numbers(clip)))
    assert numbers(one) == numbers(two)


@pytest.mark.parametrize("name", ["h264-ts", "hevc-ts", "mpeg2-ts"])
def test_a_transport_stream_cut_between_its_packets(name):
    data, frames = clean(name)
    for end in range(len(data) // 376, len(data) // 376 + 8):
        clip = decode(data[: end * 188], threads=1)
        intact = np.array_equal(clip.frames, frames[numbers(clip)])
        assert intact or "damaged" in codes(clip), end


@pytest.mark.parametrize("name", ["h264-ts", "hevc-ts", "mpeg2-ts"])
def test_transport_packets_lost_just_before_a_keyframe(name):
    data, _ = clean(name)
    with av.open(io.BytesIO(data)) as container:
        packets = list(container.demux(video=0))
    key = [number for number, packet in enumerate(packets) if packet.is_keyframe][1]
    for packet in packets[key - 3 : key + 1]:
        assert "damaged" in codes(decode(data[: packet.pos + 188] + data[packet.pos + 376 :]))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_hole_in_the_middle_carries_a_warning(name, filler):
    data, frames = clean(name)
    start, length = len(data) * 2 // 5, len(data) // 10
    for clip in outcomes(data[:start] + filler * length + data[start + length :]):
        assert "damaged" in codes(clip)
        assert np.array_equal(clip.frames[:5], frames[:5])


@pytest.mark.parametrize(
    "name", ["h264-mp4", "h264-avi", "hevc-mkv", "mpeg4-avi", "vp9-webm", "vp8-live", "av1-mkv"]
)
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
@pytest.mark.parametrize("number", [4, 13])
def test_frames_after_a_spoilt_packet_are_right(name, filler, number):
    data, frames = clean(name)
    with av.open(io.BytesIO(data)) as container:
        packet = bytes(list(container.demux(video=0))[number])
    spoilt = data.replace(packet, filler * len(packet))
    clip = decode(spoilt)
    assert "damaged" in codes(clip)
    assert np.array_equal(clip.frames[-5:], frames[-5:])
    assert np.array_equal(decode(spoilt, indices=clip.indices[-2:]).frames, frames[-2:])
    assert clip.times[-1] == pytest.approx(2.9)


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_before_its_first_picture_is_refused(name):
    with pytest.raises(InputError) as caught:
        decode(clean(name)[0][: 600 if name.endswith("ts") else 40])
    assert caught.value.code == "damaged"


@pytest.mark.parametrize("name", FILES)
def test_padding_after_the_end_loses_no_frame(name):
    data, frames = clean(name)
    clip = decode(data + bytes(1000))
    assert np.array_equal(clip.frames, frames)
    assert not clip.warnings


def test_a_stream_that_never_states_its_size_is_damaged_and_not_too_large():
    with pytest.raises(InputError) as caught:
        decode(remux(encode_video([numbered(0)] * 5, codec="mpeg4"), "mpegts"))
    assert caught.value.code == "damaged"


def test_iter_frames_warns_too():
    data, _ = clean("h264-mkv")
    with pytest.warns(RuntimeWarning, match="damaged: the video breaks off"):
        assert len(list(iter_frames(data[: len(data) // 2]))) >= 5
