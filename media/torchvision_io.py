"""`read_video`, as torchvision had it."""

from __future__ import annotations

import importlib
import io
import math
import sys
from bisect import bisect_right
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ..wire import InputError, Limits, values
from ..wire.batch import Pixels
from ..wire.errors import brief
from ..wire.limits import Deadline
from .body import Body, Readable, open_body
from .decoding import collect, collect_choice, issue_warnings
from .opening import open_reader
from .reader import Budget, Reader, Sizing
from .threads import default_threads
from .video.audio import read_audio
from .video.reader import VideoReader

if TYPE_CHECKING:
    from torch import Tensor

_NO_FRAMES = (0, 1, 1, 3)


def read_video(
    filename: Readable | None = None,
    start_pts: float | Fraction = 0,
    end_pts: float | Fraction | None = None,
    pts_unit: str = "pts",
    output_format: str = "THWC",
    *,
    backend: str = "pyav",
    limits: Limits | None = None,
    source: Readable | None = None,
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """Read a video and its sound, as the function that torchvision has removed did.

    As there, the range is on the file's own clock and includes both ends.

    Args:
        filename: A path, bytes or a binary file.
        start_pts: Begin with the frame that shows at this time.
        end_pts: End at this time, or with the file if None.
        pts_unit: "sec", or "pts" for ticks of the video stream (of the sound, if there is none).
        output_format: "THWC" or "TCHW".
        backend: "pyav", or "cv2" to have OpenCV decode the pictures.
        limits: The most that the call may cost. With None, any amount may be decoded.
        source: Another name for `filename`.

    Returns:
        The frames, the sound as [channels, length], and a dict with `video_fps` and `audio_fps`.
    """
    if source is None:
        source = filename
    elif filename is not None:
        raise TypeError("read_video takes filename or source, but was given both")
    if source is None:
        raise TypeError("read_video needs filename: a path, bytes or a binary file")
    in_seconds = _choice("pts_unit", pts_unit, "pts", "sec") == "sec"
    channels_first = _choice("output_format", output_format, "THWC", "TCHW") == "TCHW"
    with_opencv = _choice("backend", backend, "pyav", "cv2") == "cv2"
    start, end = _range(start_pts, end_pts)
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise ImportError("read_video gives tensors: install torch, or use decode") from None

    limits = limits or Limits(decode_bytes=sys.maxsize)
    frames: Pixels = np.empty(_NO_FRAMES, np.uint8)
    info: dict[str, Any] = {}
    unit = Fraction(1) if in_seconds else None
    with open_body(source, limits) as body:
        reader = _open_pictures(body, Budget(limits, default_threads(), Deadline(limits.seconds)))
        if isinstance(reader, VideoReader):
            unit = unit or reader.track.time_base
            choice = partial(_positions, reader, start * unit, end and end * unit)
            positions = choice()
            if with_opencv:
                stop = sys.maxsize if end is None else positions.stop
                frames = _read_with_opencv(body, range(positions.start, stop), limits)
            elif positions:
                frames = collect_choice(reader, choice, Sizing()).frames
            info["video_fps"] = reader.rate
        elif reader:
            frames = collect(reader, range(len(reader.timeline.indices)), Sizing()).frames
        has_streams = reader is None or isinstance(reader, VideoReader)
        sound = read_audio(body, start, end, unit, limits) if has_streams else None
    if reader is None and sound is None:
        raise InputError("no_frames", "the file has neither pictures nor sound; send another")
    issue_warnings([*(reader.warnings if reader else []), *(sound.warnings if sound else [])])
    if sound:
        info["audio_fps"] = sound.rate
    video = torch.from_numpy(frames)
    audio = torch.from_numpy(sound.samples if sound else np.empty((1, 0), np.float32))
    return video.permute(0, 3, 1, 2) if channels_first else video, audio, info


def _choice(name: str, value: str, *choices: str) -> str:
    try:
        return values.one_of(*choices)(value)
    except ValueError as error:
        raise InputError("bad_option", f"{name} is {brief(value)}, but must be {error}") from None


def _range(start: Any, end: Any) -> tuple[Fraction, Fraction | None]:
    def exact(value: Any) -> Fraction:
        # 0.1 as a float lies just above a tenth, and would take in one more tick.
        return Fraction(value if isinstance(value, int | Fraction) else repr(float(value)))

    try:
        first, last = exact(start), None if end in (None, math.inf) else exact(end)
    except (TypeError, ValueError):
        message = f"start_pts and end_pts are {brief(start)} and {brief(end)}, but must be numbers"
        raise InputError("bad_option", message) from None
    if last is not None and last < first:
        message = f"end_pts should be larger than start_pts, but they are {end} and {start}"
        raise InputError("bad_option", message)
    return first, last


def _open_pictures(body: Body, budget: Budget) -> Reader | None:
    try:
        return open_reader(body, budget)
    except InputError as error:
        if error.code != "no_frames":
            raise
        return None


def _positions(reader: VideoReader, start: Fraction, end: Fraction | None) -> range:
    times, slack = reader.timeline.times or (), reader.timeline.slack
    origin = reader.origin * float(reader.track.time_base)
    if start - origin >= (reader.source.duration or 0) + slack:
        return range(len(times), len(times))
    first = max(0, bisect_right(times, start - origin + slack) - 1) if start > 0 else 0
    return range(first, len(times) if end is None else bisect_right(times, end - origin + slack))


def _read_with_opencv(body: Body, positions: range, limits: Limits) -> Pixels:
    # Our reader has taken this body, so it is no playlist that OpenCV's FFmpeg would follow.
    file: Any = io.BytesIO(body.whole(limits))
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])
    frames: list[Any] = []
    try:
        for position in range(positions.stop):
            if not capture.grab():
                if position == 0:
                    message = 'OpenCV cannot read this video; use backend="pyav"'
                    raise InputError("unsupported", message)
                break
            if position >= positions.start:
                frames.append(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
                held = len(frames) * frames[0].size
                limits.check_bytes("decode_bytes", held, "the video", "read a range")
    finally:
        capture.release()
    return np.stack(frames) if frames else np.empty(_NO_FRAMES, np.uint8)
