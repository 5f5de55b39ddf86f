"""Leaving a video's still stretches undecoded, and losing nothing that happens in them."""

import io
from functools import cache
from itertools import count
from types import SimpleNamespace

import av
import numpy as np
import pytest

from framelane.analysis.adaptive.change import SIDE, is_alike
from framelane.client.flow.records import FrameInfo
from framelane.client.sources.decoding import StreamDecoder
from framelane.media.decoding import opened
from framelane.media.reader import Sizing
from framelane.media.video.decoder import Decoder
from framelane.media.video.stillness import CHECK_EVERY, Stillness
from framelane.wire import Options
from support.scenes import room
from support.videos import encode_video

GOP = 12
CODINGS = {
    "camera": {"bf": 0},
    "b-frames": {"bf": 3},
    "open gops": {"bf": 3, "x264-params": "open-gop=1:b-adapt=0"},
    "hevc": {"codec": "libx265", "x265-params": f"keyint={GOP}:scenecut=0"},
}


def video_of(frames, **coding):
    return encode_video(frames, g=GOP, sc_threshold=0, preset="superfast", **coding)


@cache
def visited(coding):
    """A small thing shows for three frames in the middle of the seventh GOP."""
    return video_of(room(10 * GOP, range(6 * GOP + 5, 6 * GOP + 8)), **CODINGS[coding])


def held(video, step=1, alike=is_alike):
    with opened(video, 1, None) as reader:
        frames = list(reader.hold(range(0, reader.source.frames, step), Sizing(), SIDE, alike))
        assert reader.planned
    return frames


def decoded(frames):
    return len({id(frame.thumbnail) for frame in frames})


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("coding", CODINGS)
def test_a_thing_that_shows_for_three_frames_is_decoded_and_still_gops_are_not(coding, step):
    frames, whole = held(visited(coding), step), held(visited(coding), step, None)
    assert [(f.index, f.time) for f in frames] == [(f.index, f.time) for f in whole]
    showing = [frame.index for frame in frames if frame.paint().max() > 220]
    assert showing == [n for n in range(6 * GOP + 5, 6 * GOP + 8) if n % step == 0]
    assert all(is_alike(a.thumbnail, b.thumbnail) for a, b in zip(frames, whole, strict=True))
    assert decoded(whole) == len(whole)
    assert decoded(frames) < 0.9 * len(whole)


def test_a_gop_is_decoded_after_all_if_the_next_keyframe_differs(monkeypatch):
    """No packet tells of the thing here, as with a camera whose bit rate is starved."""
    monkeypatch.setattr(Stillness, "is_large", lambda *_: False)
    frames = held(video_of(room(6 * GOP, range(3 * GOP + 4, 6 * GOP)), bf=0))
    assert next(frame.index for frame in frames if frame.paint().max() > 220) == 3 * GOP + 4
    assert decoded(frames[GOP : 3 * GOP]) == 2


def test_skipped_frames_cost_no_decoding(monkeypatch):
    video, fed, decode = video_of(room(10 * GOP, ()), bf=0), [], Decoder._decode

    def spy(self, packet, **more):
        fed.append(packet)
        return decode(self, packet, **more)

    monkeypatch.setattr(Decoder, "_decode", spy)
    frames = held(video)
    assert sum(isinstance(packet, av.Packet) for packet in fed) <= decoded(frames) + 1 < 5 * GOP


@pytest.mark.parametrize(
    ("coding", "holds"),
    [
        ({"bf": 0}, True),
        ({"codec": "libx265", "x265-params": f"keyint={GOP}:scenecut=0:bframes=0"}, True),
        ({"bf": 3}, False),
        ({"bf": 0, "x264-params": "intra-refresh=1"}, False),
    ],
)
def test_a_cameras_held_packets_are_decoded_when_a_large_one_comes(coding, holds):
    visit, frames, numbers = range(4 * GOP + 5, 4 * GOP + 8), [], count()
    lane = SimpleNamespace(
        live=True, is_alike=is_alike, options=Options(adaptive=True), put=frames.append
    )
    lane.shared = SimpleNamespace(sources=1)
    with av.open(io.BytesIO(video_of(room(7 * GOP, visit), **coding))) as container:
        stream = container.streams.video[0]
        decoder = StreamDecoder(stream, lane, lambda *_: FrameInfo(next(numbers), None, 0))
        for packet in container.demux(stream):
            decoder.take(packet if packet.size else None)
    assert len(frames) == 7 * GOP
    assert [frame.info.index for frame in frames if frame.content().max() > 220] == list(visit)
    assert all(is_alike(frames[0].held.thumbnail, f.held.thumbnail) for f in frames[visit.stop :])
    assert (decoded([frame.held for frame in frames]) < 6 * GOP) == holds


EMPTY, THING = np.zeros((9, 16, 3), np.uint8), np.full((9, 16, 3), 200, np.uint8)


def gop(stillness, sizes=(100,) * 20, shows=EMPTY):
    """Pass one GOP, and say whether all after its keyframe could be skipped."""
    stillness.begin_gop(EMPTY)
    stillness.see(EMPTY)
    skips = not sum(map(stillness.is_large, sizes)) and stillness.may_skip
    if not skips:
        stillness.see(shows)
        stillness.see(EMPTY)
    return skips


def test_a_check_that_finds_a_change_in_small_packets_stops_the_skipping():
    stillness = Stillness((1080, 1920), is_alike)
    skips = [gop(stillness) for _ in range(2 * CHECK_EVERY + 2)]
    assert skips == [False, *[True] * CHECK_EVERY, False, *[True] * CHECK_EVERY]
    assert not gop(stillness, shows=THING)
    assert not any(gop(stillness) for _ in range(CHECK_EVERY))
    assert any(gop(stillness) for _ in range(3))


@pytest.mark.parametrize(
    ("size", "usual", "later", "skips"),
    [
        ((1080, 1920), [800, 1000, 1200], [1300] + [1000] * 9, True),
        ((1080, 1920), [800, 1000, 1200], [1600] + [1000] * 9, False),
        ((1080, 1920), [800, 1000, 1200], [1400] * 10, False),  # something small keeps moving
        ((1080, 1920), [20, 21, 20], [30], False),
        ((1080, 1920), [20_000] * 3, [20_000], False),  # a constant bit rate proves nothing
        ((360, 640), [20] * 3, [20], False),
    ],
)
def test_only_packets_as_small_as_a_still_pictures_are_skipped(size, usual, later, skips):
    stillness = Stillness(size, is_alike)
    gop(stillness, usual * 10)
    assert gop(stillness, later) == skips
