"""Turning a reader's frames into preprocessed tensors, on the CPU or on the device."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from torch import Tensor

from ..media import Frame
from ..media.reader import Reader, Sizing
from ..wire import InputError, Result
from ..wire.results import Rectangle
from .model import Model, overrides
from .transform import as_tensor, is_shrunk


@dataclass(frozen=True, slots=True)
class Prepared:
    """One frame's views. `shows` is the frame's region, and `seen` what the model sees of it."""

    index: int
    time: float | None
    views: list[Tensor]
    shows: Rectangle
    seen: Rectangle


PreparedFrames = Generator[Prepared | Result, None, None]


def prepare_frames(
    model: Model, reader: Reader, positions: Sequence[int], views: int
) -> PreparedFrames:
    """One item for each position. A frame that fails comes as a Result with its error."""
    config = model.config
    reduced = config.reduced_jpeg and config.antialias and not overrides(model, "preprocess")
    with closing(
        reader.read(positions, Sizing(needed=config.fit.scaled if reduced else None))
    ) as frames:
        for frame in frames:
            yield frame if isinstance(frame, Result) else prepare(model, frame, views)


def prepare(model: Model, frame: Frame, views: int) -> Prepared | Result:
    try:
        if overrides(model, "preprocess"):
            tensor = model.preprocess(frame)
            tensors, seen = [tensor, tensor.flip(-1)][:views], frame.region
        else:
            height, width, _ = frame.pixels.shape
            fitted = model.transform.fit(as_tensor(frame.pixels)[None], views, is_shrunk(frame))
            tensors = [view[0] for view in fitted]
            seen = model.config.fit.region((height, width), frame.region)
    except InputError as error:
        return Result(index=frame.index, time=frame.time, error=error.notice)
    return Prepared(frame.index, frame.time, tensors, frame.region, seen)
