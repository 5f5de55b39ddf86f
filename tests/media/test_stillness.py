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
from framelane.media.decoding import decode, opened
from framelane.media.reader import Sizing
from framelane.media.video.decoder import Decoder
from framelane.media.video.stillness import CHECK_EVERY, Stillness
from framelane.wire import Options
from support.scenes import room
from support.videos import encode_video, numbered

GOP = 12
CODINGS = {
    "camera": {"bf": 0},
    "b-frames": {"bf": 3},
    "open gops": {"bf": 3, "x264-params": "open-gop=1:b-adapt=0"},
    "hevc": {"codec": "libx265", "x265-params": f"keyint={GOP}:scenecut=0"},
}
HEVC_IN_ORDER = {"codec": "libx265", "x265-params": f"keyint={GOP}:scenecut=0:bframes=0"}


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
    video, fed, own = video_of(room(10 * GOP, ()), bf=0), [], Decoder._decode

    def spy(self, packet, **more):
        fed.append(packet)
        return own(self, packet, **more)

    monkeypatch.setattr(Decoder, "_decode", spy)
    frames = held(video)
    assert sum(isinstance(packet, av.Packet) for packet in fed) <= decoded(frames) + 1 < 5 * GOP


def from_camera(video, every=1, adaptive=None):
    """The frames that a camera's decoder puts into its lane, if one in `every` is chosen."""
    frames, numbers = [], count()
    lane = SimpleNamespace(live=True, options=Options(adaptive=adaptive), put=frames.append)
    lane.is_alike, lane.shared = is_alike if adaptive else None, SimpleNamespace(sources=1)

    def choose(*_):
        return None if (number := next(numbers)) % every else FrameInfo(number, None, 0)

    with av.open(io.BytesIO(video)) as container:
        decoder = StreamDecoder(container.streams.video[0], lane, choose)
        for packet in container.demux(video=0):
            decoder.take(packet if packet.size else None)
    return frames


@pytest.mark.parametrize("every", [5, 17])
@pytest.mark.parametrize(
    "coding",
    [*CODINGS.values(), {"bf": 0, "x264-params": "intra-refresh=1"}, HEVC_IN_ORDER],
)
def test_packets_that_wait_for_a_chosen_frame_change_none_of_its_pixels(coding, every):
    video = video_of(map(numbered, range(5 * GOP)), **coding)
    frames, whole = from_camera(video, every), decode(video, every=every).frames
    assert [frame.info.index for frame in frames] == list(range(0, 5 * GOP, every))
    assert np.array_equal([frame.content() for frame in frames], whole)


@pytest.mark.parametrize(
    ("coding", "holds"),
    [
        ({"bf": 0}, True),
        (HEVC_IN_ORDER, True),
        ({"bf": 3}, False),
        ({"bf": 0, "x264-params": "intra-refresh=1"}, False),
    ],
)
def test_a_cameras_held_packets_are_decoded_when_a_large_one_comes(coding, holds):
    visit = range(4 * GOP + 5, 4 * GOP + 8)
    frames = from_camera(video_of(room(7 * GOP, visit), **coding), adaptive=True)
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
