"""Reading the sound of a file, for `read_video`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from ...wire import InputError, Limits, Notice
from ..body import Body
from .container import open_container


@dataclass(frozen=True, slots=True)
class Sound:
    """`samples` is [channels, length], in the type that the codec gives."""

    samples: NDArray[Any]
    rate: int
    warnings: list[Notice]


def read_audio(
    body: Body, start: Fraction, end: Fraction | None, unit: Fraction | None, limits: Limits
) -> Sound | None:
    """The first audio stream from `start` to `end`, in `unit` seconds or else its own ticks."""
    with open_container(body) as container:
        stream = next((s for s in container.streams.audio if s.codec_context), None)
        if stream is None or not stream.time_base:
            return None
        unit = unit or stream.time_base
        pieces: list[NDArray[Any]] = []
        faults = held = 0
        resampler, rate, position = None, stream.codec_context.sample_rate, 0
        try:
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    faults += 1
                    continue
                for frame in frames:
                    if resampler is None:
                        rate = frame.sample_rate
                        resampler = av.AudioResampler(frame.format.planar, frame.layout, rate)
                        position = round((frame.pts or 0) * stream.time_base * rate)
                    frame.pts = None
                    for planar in resampler.resample(frame):
                        first = math.floor(start * unit * rate) - position if start else 0
                        stop = (
                            planar.samples
                            if end is None
                            else math.ceil(end * unit * rate) - position
                        )
                        pieces.append(planar.to_ndarray()[:, max(first, 0) : max(stop, 0)].copy())
                        position += planar.samples
                        held += pieces[-1].nbytes
                        limits.check_bytes("decode_bytes", held, "the sound", "read a range")
                if end is not None and resampler and position > end * unit * rate:
                    break
        except InputError:
            raise
        except (av.FFmpegError, ValueError):  # ValueError: the layout changed in mid-stream
            faults += 1
    samples = np.concatenate(pieces, axis=1) if pieces else np.empty((1, 0), np.float32)
    damage = Notice("damaged", "parts of the sound do not decode and were left out")
    return Sound(samples, rate, [damage] if faults else [])
