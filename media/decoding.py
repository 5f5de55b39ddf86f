"""The decoder's public functions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from ..wire import InputError, Limits, Notice, Options, Result, Source, values
from ..wire.batch import Pixels
from ..wire.errors import brief
from ..wire.fields import check_names, check_options
from ..wire.limits import Deadline
from ..wire.options import SAMPLING
from .body import Readable, open_body
from .geometry import Size
from .images.decoding import resize
from .opening import open_reader
from .reader import Budget, Frame, Frames, Reader, Sizing
from .threads import default_threads
from .video.reader import VideoReader

_LEFT_OUT = "is left out"


class Sampling(TypedDict, total=False):
    """Which frames to take. With none of these given, every frame."""

    frames: int | None
    fps: float | None
    every: int | None
    indices: Sequence[int] | None
    times: Sequence[float] | None
    keyframes: bool
    start: float | None
    end: float | None


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """The frames that `decode` gives, with their places in the source.

    Attributes:
        frames: uint8 [T, H, W, 3]: RGB, upright, and with square pixels.
        indices: Each frame's number in the source.
        times: Each frame's time in seconds, or None for an image that has none.
        warnings: What was odd about the input, though it could be read.
        source: The facts of the whole source.
    """

    frames: Pixels
    indices: list[int]
    times: list[float | None]
    warnings: list[Notice]
    source: Source


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe(Source):
    """What `probe` finds out about a source: all that a `Source` has, and more of a video.

    Attributes:
        fps: The mean number of frames a second.
        container: The kind of file, as FFmpeg names it.
        codec: How the pictures are compressed, such as "h264".
        keyframes: The indices of the frames that decode by themselves.
        warnings: What is odd about the file.
    """

    fps: float | None = None
    container: str | None = None
    codec: str | None = None
    keyframes: list[int] | None = None
    warnings: list[Notice]

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        del fields["name"]  # only a saved reply has one
        return fields | {"warnings": [warning.to_dict() for warning in self.warnings]}


def decode(
    source: Readable,
    *,
    size: Size | None = None,
    threads: int | None = None,
    limits: Limits | None = None,
    **sampling: Unpack[Sampling],
) -> Clip:
    """Decode the chosen frames of a video, or of images, into one array.

    Args:
        source: A video or images, as bytes, a path or a binary file.
        size: The height and width to scale each frame to.
        threads: How many threads may decode. The default is the number of cores.
        limits: The most that the call may cost.
        sampling: Which frames to take: `frames`, `fps`, `every`, `indices`, `times`, `keyframes`,
            `start` and `end`, as in docs/decoding.md. With none of them, every frame.

    Raises:
        InputError: If the source or an option cannot be used.
    """
    check_names(sampling, SAMPLING)
    options, sizing = Options.parse(sampling), _sizing(size, limits)
    with opened(source, threads, limits) as reader:
        return collect_choice(reader, lambda: reader.choose(options), sizing)


def iter_frames(
    source: Readable,
    *,
    size: Size | None = None,
    threads: int | None = None,
    limits: Limits | None = None,
    **sampling: Unpack[Sampling],
) -> Generator[Frame, None, None]:
    """Decode the chosen frames one at a time, so that few are in memory at once.

    Warnings about the input are issued as RuntimeWarning.

    Args:
        source: A video or images, as bytes, a path or a binary file.
        size: The height and width to scale each frame to.
        threads: How many threads may decode. The default is the number of cores.
        limits: The most that the call may cost.
        sampling: Which frames to take: `frames`, `fps`, `every`, `indices`, `times`, `keyframes`,
            `start` and `end`, as in docs/decoding.md. With none of them, every frame.

    Raises:
        InputError: If the source or an option cannot be used.
    """
    check_names(sampling, SAMPLING)
    options, sizing = Options.parse(sampling), _sizing(size, limits)

    def frames() -> Generator[Frame, None, None]:
        with opened(source, threads, limits) as reader:
            issued = 0
            with closing(reader.read(reader.choose(options), sizing)) as items:
                for frame in _good_frames(reader, items):
                    issued = issue_warnings(reader.warnings, issued)
                    yield frame
            issue_warnings(reader.warnings, issued)

    return frames()


def probe(source: Readable, *, limits: Limits | None = None) -> Probe:
    """Find the facts of a video or of images. Frames are counted, not taken from the header.

    Args:
        source: Bytes, a path or a binary file.
        limits: The most that the call may cost.
    """
    with opened(source, 1, limits) as reader:
        facts = reader.source.to_dict()
        if isinstance(reader, VideoReader):
            facts |= {
                "fps": round(reader.rate, 3),
                "container": reader.track.container,
                "codec": reader.track.codec,
                "keyframes": list(reader.timeline.keyframes),
            }
        elif reader.source.width is None:
            collect(reader, [0], Sizing())  # raises the reason
        return Probe(**facts, warnings=reader.warnings)


@contextmanager
def opened(source: Readable, threads: int | None, limits: Limits | None) -> Iterator[Reader]:
    given = check_options({"threads": threads}, {"threads": values.whole(1)})
    threads = given.get("threads") or default_threads()
    limits = limits or Limits()
    budget = Budget(limits, threads, Deadline(limits.seconds))
    with open_body(source, limits) as body:
        yield open_reader(body, budget)


def collect(reader: Reader, positions: Sequence[int], sizing: Sizing) -> Clip:
    """The frames at `positions` in one array, which has the size of the first."""
    limits = reader.budget.limits

    def check_room(frame_bytes: int) -> None:
        what = f"decoding {len(positions)} frames"
        advice = "choose fewer frames, give a smaller size, or use iter_frames"
        limits.check_bytes("decode_bytes", len(positions) * frame_bytes, what, advice)

    if sizing.size:
        check_room(sizing.size[0] * sizing.size[1] * 3)
    batch = None
    indices: list[int] = []
    times = []
    with closing(reader.read(positions, sizing, buffer=2**29)) as items:
        for frame in _good_frames(reader, items):
            if batch is None:
                check_room(frame.pixels.size)
                batch = np.empty((len(positions), *frame.pixels.shape), np.uint8)
            height, width = batch.shape[1:3]
            if frame.pixels.shape != batch.shape[1:]:
                reader.warn("resized", f"images of other sizes were scaled to {width}x{height}")
            batch[len(indices)] = resize(frame.pixels, (height, width))
            indices.append(frame.index)
            times.append(frame.time)
    assert batch is not None
    return Clip(batch[: len(indices)], indices, times, list(reader.warnings), reader.source)


def collect_choice(reader: Reader, choice: Callable[[], Sequence[int]], sizing: Sizing) -> Clip:
    """`collect`, with the choice made again if reading proves the timeline wrong."""
    try:
        clip = collect(reader, choice(), sizing)
        if not reader.recounted:
            return clip
        del clip
    except InputError as error:
        if not reader.recounted or error.code != "damaged":
            raise
    reader.warnings = [notice for notice in reader.warnings if _LEFT_OUT not in notice.message]
    return collect(reader, choice(), sizing)


def issue_warnings(notices: Sequence[Notice], issued: int = 0) -> int:
    """Pass on the notices after the first `issued`, where a result has no place for them."""
    for notice in notices[issued:]:
        warnings.warn(f"{notice.code}: {notice.message}", RuntimeWarning, stacklevel=3)
    return len(notices)


def _good_frames(reader: Reader, items: Frames) -> Iterator[Frame]:
    """Turn failed frames into warnings, unless they pass a limit or no other frame is left."""
    first_error, any_good = None, False
    for item in items:
        if not isinstance(item, Result):
            any_good = True
            yield item
            continue
        assert item.error
        if item.error.code == "too_large":
            raise InputError.from_notice(item.error)
        first_error = first_error or item.error
        reader.warn("damaged", f"frame {item.index} {_LEFT_OUT}: {item.error.message}")
    if not any_good:
        raise InputError.from_notice(first_error or Notice("no_frames", "the batch has no frames"))


def _sizing(size: Size | None, limits: Limits | None) -> Sizing:
    if size is None:
        return Sizing()
    try:
        height, width = values.several(values.whole(1))(size)
    except ValueError:
        message = f"size is {brief(size)}, but must be (height, width), each 1 or more"
        raise InputError("bad_option", message) from None
    (limits or Limits()).check_frame(height, width)
    return Sizing(size=(height, width))
