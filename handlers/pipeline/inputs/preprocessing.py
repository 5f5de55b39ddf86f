"""Turning a reader's frames into preprocessed tensors, on the CPU or on the device."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ....media import Frame
from ....media.reader import Reader, Sizing
from ....wire import InputError, Result
from ....wire.results import Rectangle
from ...model.hook_geometry import read_hook_result
from ...model.hooks import Model, input_of, overrides, passed_on
from ...model.transform import as_tensor, is_shrunk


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
    with closing(reader.read(positions, sizing_for(model))) as frames:
        for frame in frames:
            yield frame if isinstance(frame, Result) else prepare(model, frame, views)


def sizing_for(model: Model) -> Sizing:
    """How small the reader may make frames for this model."""
    return Sizing(needed=input_of(model, model.config).least)


def prepare(model: Model, frame: Frame, views: int) -> Prepared | Result:
    try:
        if overrides(model, "preprocess"):
            frame = replace(frame, pixels=np.ascontiguousarray(frame.pixels))
            passed_on.set(None)
            made = model.preprocess(frame)
            tensor, seen = read_hook_result(made, frame, passed_on.get(), model.config.fit)
            tensors = [tensor, tensor.flip(-1)] if views > 1 else [tensor]
        else:
            height, width, _ = frame.pixels.shape
            fitted = model.transform.fit(as_tensor(frame.pixels)[None], views, is_shrunk(frame))
            tensors = [view[0] for view in fitted]
            seen = model.config.fit.region((height, width), frame.region)
    except InputError as error:
        return Result(index=frame.index, time=frame.time, error=error.notice)
    return Prepared(frame.index, frame.time, tensors, frame.region, seen)
