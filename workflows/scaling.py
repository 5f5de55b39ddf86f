"""Scaling a node's frames with the models' own code. It is the only part of a node with torch."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ..handlers.model.transform import (
    as_tensor,
    fit_frames,
    is_shrunk,
    scale,
    scale_for_letterbox,
    scale_shrunk,
)
from ..media import Frame
from ..media.model_input import ModelInput
from ..wire import InputError, Limits
from ..wire.batch import Pixels


def scaled(frame: Frame, takes: ModelInput, limits: Limits) -> Pixels:
    """The whole frame at the size from which a model would crop it, or to which it adds padding."""
    size = takes.fit.scaled((frame.pixels.shape[0], frame.pixels.shape[1]))
    limits.check_frame(*size)
    plain = scale_shrunk if is_shrunk(frame) else scale
    scaler = scale_for_letterbox if takes.fit.letterbox else plain
    images = as_tensor(frame.pixels)[None]
    return _as_pixels(scaler(images, size, takes.interpolation, takes.antialias))


def fitted(frame: Frame, takes: ModelInput, fill: int, limits: Limits) -> Pixels:
    """The frame scaled, and then cropped or padded."""
    fit, size = takes.fit, takes.fit.scaled((frame.pixels.shape[0], frame.pixels.shape[1]))
    if min(fit.window(size)) < 0 and not fit.letterbox:
        message = f"size is {fit.size}, but the resized frame is only {size}"
        raise InputError("bad_option", f"{message}; raise resize on the node")
    images = as_tensor(frame.pixels)[None]
    return _as_pixels(fit_frames(images, takes, fill, limits, shrunk=is_shrunk(frame))[0])


def _as_pixels(images: Tensor) -> Pixels:
    return np.ascontiguousarray(images[0].permute(1, 2, 0).numpy())
