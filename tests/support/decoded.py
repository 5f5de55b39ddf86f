"""What must hold for every video that decodes."""

import numpy as np

from framelane.media import decode, probe
from framelane.media.decoding import collect, opened
from framelane.media.reader import Sizing
from support.videos import PATCH, number_on, patch_on


def codes(clip):
    return {warning.code for warning in clip.warnings}


def numbers(clip):
    return [number_on(frame) for frame in clip.frames]


def check_video(
    data, shows=range(30), *, size=(128, 192), rate=10, tolerance=8, warns=(), planned=None
):
    """Check the frames, their shape, colour and times, and that choosing changes no pixel.

    Frame n plays at n / `rate`. `planned` says that no frame may need a decode from the start.
    """
    clip = decode(data, threads=1)
    assert numbers(clip) == list(shows)
    assert clip.frames.shape[1:] == (*size, 3)
    assert clip.indices == list(range(len(shows)))
    assert warns is None or codes(clip) == set(warns), clip.warnings
    if tolerance:
        for frame in clip.frames[[0, -1]]:
            assert np.abs(patch_on(frame) - PATCH).max() <= tolerance, patch_on(frame)
    if rate:
        np.testing.assert_allclose(clip.times, (np.array(shows) - shows[0]) / rate, atol=0.002)
    assert probe(data).frames == len(shows)
    check_choosing(data, clip, planned=planned)
    return clip


def check_choosing(data, clip, *, planned=None):
    """Compare frames that are chosen in each way with `clip`, which holds them all."""
    last = len(clip.indices) - 1
    with opened(data, 1, None) as reader:
        for index in range(last + 1):
            [frame] = collect(reader, [index], Sizing()).frames
            assert np.array_equal(frame, clip.frames[index]), f"frame {index} differs"
        if planned is not None:
            assert reader.planned == planned
    choices = [{}, {"every": 7}, {"indices": [last, 0, last // 2, last]}, {"keyframes": True}]
    if clip.times[0] is not None:
        choices.append({"times": clip.times[1::3] or [0]})
        assert decode(data, **choices[-1]).indices == (clip.indices[1::3] or [0])
    for choice in choices:
        chosen = decode(data, threads=2, **choice)
        assert np.array_equal(chosen.frames, clip.frames[chosen.indices]), choice
        assert chosen.times == [clip.times[index] for index in chosen.indices]
    small = decode(data, frames=2, size=(64, 96), threads=1)
    assert small.frames.shape[1:] == (64, 96, 3)
    assert numbers(small) == [number_on(clip.frames[index]) for index in small.indices]
