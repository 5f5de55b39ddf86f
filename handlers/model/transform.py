"""From pixels to the tensor that a model takes. Frames stay uint8 until the last step.

On a CPU, the plain steps are left to numpy. torch would share each among its threads, which then
spin for several times as long as the step took.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from ...media import Frame
from ...media.geometry import SLIVER_RATIO, Fit, Size
from ...media.model_input import ModelInput
from ...wire import InputError, Limits
from ...wire.batch import Pixels, check_pixels
from ..config import ModelConfig

_FILTER_REACH = 2  # of the bicubic filter, in scaled pixels
# The pixel_range, mean and std that leave every value as it is.
_AS_THEY_ARE = (255, (0, 0, 0), (1, 1, 1))


def as_tensor(pixels: Pixels) -> Tensor:
    """[3, H, W] over the same memory, which is the layout that torch scales fastest."""
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"])).permute(2, 0, 1)


def scale(images: Tensor, size: Size, interpolation: str, antialias: bool = True) -> Tensor:
    """Scale uint8 [N, 3, H, W] to within two levels of Pillow, which models were trained with."""
    if images.shape[-2:] == size:
        return images
    if interpolation == "nearest":
        return torch.nn.functional.interpolate(images, size, mode="nearest-exact")
    source = images if images.is_cpu else images.float()  # only the CPU has uint8 kernels
    scaled = torch.nn.functional.interpolate(source, size, mode=interpolation, antialias=antialias)
    return scaled if images.is_cpu else scaled.round_().clamp_(0, 255).to(torch.uint8)


@functools.lru_cache(maxsize=256)
def _margin(source: int, scaled: int, kept: int) -> tuple[int, int]:
    """Pixels to leave off each end of a side that a centre crop cuts: of the source, and scaled.

    The two must cover the same stretch, to 1/50 of a pixel, or what is kept would shift.
    """
    for cut in range((scaled - kept) // 2 - _FILTER_REACH, 0, -1):
        exact = cut * source / scaled
        if source > scaled and abs(exact - round(exact)) <= 1 / 50:
            return round(exact), cut
    return 0, 0


def is_shrunk(frame: Frame) -> bool:
    width: int = frame.pixels.shape[1]
    return width < abs(frame.region[2] - frame.region[0]) - 1


def _centre_square(size: Size) -> tuple[int, int, int]:
    """Top, left and side."""
    side = min(size)
    return (size[0] - side) // 2, (size[1] - side) // 2, side


def _scale_square(images: Tensor, size: Size, interpolation: str, antialias: bool) -> Tensor:
    """The centre square of `scale`, to within two levels, without scaling the rest."""
    rows, columns = images.shape[-2:]
    top, left, side = _centre_square(size)
    (y, down), (x, across) = _margin(rows, size[0], side), _margin(columns, size[1], side)
    part = images[..., y : rows - y, x : columns - x]
    scaled = scale(part, (size[0] - 2 * down, size[1] - 2 * across), interpolation, antialias)
    return scaled.narrow(-2, top - down, side).narrow(-1, left - across, side)


def scale_shrunk(images: Tensor, size: Size, interpolation: str, antialias: bool = True) -> Tensor:
    """`scale`, with the very pixels in its centre square that a model gets from a shrunk image."""
    if images.shape[-2:] == size:
        return images
    top, left, side = _centre_square(size)
    scaled = scale(images, size, interpolation, antialias)
    square = _scale_square(images, size, interpolation, antialias)
    scaled[..., top : top + side, left : left + side] = square
    return scaled


def scale_for_letterbox(images: Tensor, size: Size, interpolation: str, antialias: bool) -> Tensor:
    """`scale`, by OpenCV where the filter is its linear one, as in the YOLO families' own code."""
    if antialias or interpolation != "bilinear" or not images.is_cpu or images.shape[-2:] == size:
        return scale(images, size, interpolation, antialias)
    scaled = np.empty((len(images), *size, 3), np.uint8)
    for pixels, into in zip(images.numpy().transpose(0, 2, 3, 1), scaled, strict=True):
        cv2.resize(pixels, size[::-1], into, interpolation=cv2.INTER_LINEAR)
    return torch.from_numpy(scaled.transpose(0, 3, 1, 2))


def letterbox(images: Tensor, fit: Fit, fill: int, interpolation: str, antialias: bool) -> Tensor:
    """Scale uint8 [N, 3, H, W] to lie within the fit's size, and pad it to that with `fill`."""
    rows, columns = fit.scaled((images.shape[-2], images.shape[-1]))
    top, left, height, width = fit.window((rows, columns))
    scaled = scale_for_letterbox(images, (rows, columns), interpolation, antialias)
    shape = (len(images), 3, height, width)
    inner = np.s_[..., -top : rows - top, -left : columns - left]
    if not images.is_cpu:
        on_device = images.new_full(shape, fill)
        on_device[inner] = scaled
        return on_device
    padded = np.full(shape, fill, np.uint8)
    for pixels, planes in zip(scaled.numpy(), padded[inner], strict=True):
        cv2.split(pixels.transpose(1, 2, 0), list(planes))  # several times as fast as a copy
    return torch.from_numpy(padded)


def crop_sliver(
    images: Tensor, fit: Fit, corner: tuple[int, int], interpolation: str, antialias: bool = True
) -> Tensor:
    """The crop that starts at `corner` of a scaled sliver, to within half a scaled pixel."""
    rows, columns = images.shape[-2:]
    if fit.size is None:
        raise InputError(
            "too_large",
            f"a frame of {columns}x{rows} is over {SLIVER_RATIO} times as long as it is wide, so "
            f"scaling its short side up to {fit.resize} would make it huge; crop it, or set "
            "max_side in the config",
        )
    sides, starts = [], []
    for axis, scaled, start, kept in zip(
        (-2, -1), fit.scaled((rows, columns)), corner, fit.size, strict=True
    ):
        length = images.shape[axis]
        growth = scaled / length
        first = max(0, math.floor(start / growth) - _FILTER_REACH)
        last = min(length, math.ceil((start + kept) / growth) + _FILTER_REACH)
        images = images.narrow(axis, first, last - first)
        sides.append(max(kept, round((last - first) * growth)))
        starts.append(min(round(start - first * growth), sides[-1] - kept))
    part = scale(images, (sides[0], sides[1]), interpolation, antialias)
    return part.narrow(-2, starts[0], fit.size[0]).narrow(-1, starts[1], fit.size[1]).clone()


def fit_frames(
    images: Tensor,
    takes: ModelInput,
    fill: int,
    limits: Limits,
    views: int = 1,
    shrunk: bool = False,
) -> list[Tensor]:
    """Each view of uint8 [N, 3, H, W]: the centre, then the corners, each also mirrored.

    Images that were `shrunk` on the way can no longer match the original to the last level,
    so of those only the centre square is scaled if it holds the crop, which is faster.
    """
    fit, how = takes.fit, (takes.interpolation, takes.antialias)
    if fit.letterbox:  # it shows the whole frame, so its corner views are the centre one
        padded = letterbox(images, fit, fill, *how)
        return [padded.flip(-1) if view % 2 else padded for view in range(views)]
    rows, columns = images.shape[-2:]
    size = fit.scaled((rows, columns))
    top, left, height, width = fit.window(size)
    low, right = size[0] - height, size[1] - width
    corners = [(top, left), (0, 0), (low, right), (0, right), (low, 0)][: (views + 1) // 2]
    y, x, side = _centre_square(size)
    in_square = y <= top <= y + side - height and x <= left <= x + side - width
    if fit.is_sliver((rows, columns)):
        crops = [crop_sliver(images, fit, corner, *how) for corner in corners]
    else:
        limits.check_frame(*size)
        if shrunk and in_square and views <= 2:
            scaled, corners = _scale_square(images, size, *how), [(top - y, left - x)]
        else:
            scaled = (scale_shrunk if shrunk else scale)(images, size, *how)
        crops = [scaled[..., y : y + height, x : x + width] for y, x in corners]
    if views == 1:
        return crops
    return [view for crop in crops for view in (crop, crop.flip(-1))][:views]


@functools.lru_cache(maxsize=64)
def _normaliser(
    pixel_range: int, mean: tuple[float, ...], std: tuple[float, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """What to multiply pixels by, and then subtract. Making these anew would stall a GPU."""
    means, spreads = (torch.tensor(each, device=device).view(3, 1, 1) for each in (mean, std))
    return 1 / (255 // pixel_range * spreads), means / spreads


@dataclass(frozen=True, slots=True)
class Transform:
    """A model's preprocessing."""

    config: ModelConfig

    def __call__(self, frames: Pixels | Sequence[Pixels]) -> Tensor:
        """uint8 [T, H, W, 3] as the model gets it: one clip, or T inputs of a frame model."""
        for frame in frames:
            check_pixels(frame)
        fitted = torch.cat([self.fit(as_tensor(frame)[None])[0] for frame in frames])
        return self.finish(fitted[None])[0] if self.config.clip_frames else self.finish(fitted)

    def fit(self, images: Tensor, views: int = 1, shrunk: bool = False) -> list[Tensor]:
        """The model's views of uint8 [N, 3, H, W], as `fit_frames` makes them."""
        config = self.config
        return fit_frames(images, config.model_input(), config.fill, config.limits, views, shrunk)

    def finish(self, batch: Tensor) -> Tensor:
        """Normalise uint8 [B, 3, H, W] or [B, T, 3, H, W], and give it the model's layout."""
        if batch.dtype != torch.uint8:
            return self.arrange(batch)
        config = self.config
        values: Any
        if batch.is_cpu:
            order = -1 if config.channels == "BGR" else 1
            values = batch.numpy()[..., ::order, :, :].astype(np.float32, order="C")
        else:
            values = self._in_channel_order(batch).contiguous().float()
        if (config.pixel_range, config.mean, config.std) != _AS_THEY_ARE:
            gain, offset = _normaliser(config.pixel_range, config.mean, config.std, batch.device)
            values *= gain.numpy() if batch.is_cpu else gain
            if any(config.mean):
                values -= offset.numpy() if batch.is_cpu else offset
        return self.arrange(torch.as_tensor(values))

    def _in_channel_order(self, batch: Tensor) -> Tensor:
        """A uint8 batch is RGB. Any other was made by a custom handler, and is ready as it is."""
        swaps = self.config.channels == "BGR" and batch.dtype == torch.uint8
        return batch.flip(-3) if swaps else batch

    def arrange(self, batch: Tensor) -> Tensor:
        """Give a batch the model's order of channels and of axes, without normalising it."""
        batch, layout = self._in_channel_order(batch), self.config.layout
        held = "BTCHW" if "T" in layout else "BCHW"
        return batch if layout == held else batch.permute([held.index(axis) for axis in layout])
