"""Random changes that are the same for every frame of a clip, and that move its labels too."""

from __future__ import annotations

import hashlib
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..wire import InputError, values
from ..wire.batch import Pixels
from ..wire.errors import brief
from ..wire.fields import check_names, check_options, checks_of, declare
from .geometry import Size, check_size
from .images.decoding import resize

Key = int | str | tuple[int | str, ...]
Floats = NDArray[np.floating[Any]]

_GREY = np.array([0.299, 0.587, 0.114])


def generator(seed: int, key: Key) -> np.random.Generator:
    """Random numbers that depend on nothing else: not the process, nor the order of calls."""
    parts = key if isinstance(key, tuple) else (key,)
    digest = hashlib.sha256(ascii([str(part) for part in (seed, *parts)]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


@dataclass(frozen=True, slots=True, eq=False)
class Augmented:
    """`matrix` takes (x, y, 1) in the given frames to (x, y) in these.

    `inside` says for each point of `tracks` whether it is still in the picture.
    """

    frames: Pixels
    matrix: Floats
    tracks: Floats | None = None
    inside: NDArray[np.bool_] | None = None
    boxes: Floats | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Draw:
    """One choice of changes, from frames of the size `source` to frames of the size `size`.

    Positions are in pixels from the top left corner, so the first pixel's centre is (0.5, 0.5).
    `colour` takes (r, g, b, 1) to (r, g, b).
    """

    source: Size
    size: Size
    matrix: Floats
    colour: Floats | None = None

    def frame(self, pixels: Pixels) -> Pixels:
        """One frame, which may be a scaled copy of the source."""
        height, width = self.source
        # warpAffine does not filter, so it would alias where it shrinks by much.
        across, down = np.linalg.norm(self.matrix[:, :2], axis=0)
        small = (math.ceil(height * down - 1e-6), math.ceil(width * across - 1e-6))
        if small[0] < 0.7 * pixels.shape[0] or small[1] < 0.7 * pixels.shape[1]:
            pixels = resize(
                pixels, (min(small[0], pixels.shape[0]), min(small[1], pixels.shape[1]))
            )
        matrix = self.matrix * (width / pixels.shape[1], height / pixels.shape[0], 1)
        # OpenCV puts the first pixel's centre at (0, 0).
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
        if self.colour is not None:
            pixels = np.asarray(cv2.transform(pixels, self.colour), np.uint8)
        # Only a turn or a shear uncovers corners. Otherwise black would bleed into the edges.
        border = cv2.BORDER_CONSTANT if matrix[0, 1] or matrix[1, 0] else cv2.BORDER_REPLICATE
        return np.asarray(cv2.warpAffine(pixels, matrix, self.size[::-1], borderMode=border))

    def points(self, points: ArrayLike) -> Floats:
        """Points [..., 2] as x, y."""
        moved = _positions("tracks", points, 2) @ self.matrix[:, :2].T + self.matrix[:, 2]
        return np.asarray(moved, np.float32)

    def boxes(self, boxes: ArrayLike) -> Floats:
        """Boxes [..., 4] as x1, y1, x2, y2: each around its moved corners, cut to the picture."""
        corners = self.points(_positions("boxes", boxes, 4)[..., [[0, 1], [2, 1], [0, 3], [2, 3]]])
        around = np.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)
        return np.asarray(around.clip(0, self.size[::-1] * 2), np.float32)


def _up_to(most: float) -> values.Check[float]:
    return values.number(f"a number from 0 to {most:g}", lambda value: 0 <= value <= most)


def _areas(value: Any) -> tuple[float, float]:
    try:
        least, most = (*values.several(values.positive)(value), 1.0)[:2]
    except ValueError:
        least = most = 2
    if not least <= most <= 1 or np.size(value) > 2:
        raise ValueError("the least and the most of the area to keep, such as (0.5, 1)")
    return least, most


@dataclass(frozen=True, slots=True, kw_only=True)
class Augment:
    """Random changes to a clip, for training. Call it on frames.

    Each call draws once, and treats every frame of the clip alike.

    Attributes:
        flip: The chance of mirroring left and right.
        crop: The least and the most of the area to keep, or just the least.
        size: The height and width of the result, whose shape the crop has. None keeps the frames'.
        rotation: Turn by up to this many degrees, either way.
        shear: Shear by up to this many degrees, either way.
        colour: Brightness, contrast and saturation each change by up to this fraction.
        seed: Together with a call's key, this decides the draw.
    """

    flip: float = declare(_up_to(1), 0.0)
    crop: tuple[float, float] = declare(_areas, (1.0, 1.0))
    size: tuple[int, int] | None = declare(check_size, None)
    rotation: float = declare(_up_to(180), 0.0)
    shear: float = declare(_up_to(60), 0.0)
    colour: float = declare(_up_to(1), 0.0)
    seed: int = declare(values.whole(0), 0)

    def __post_init__(self) -> None:
        checks = checks_of(type(self))
        for name, value in check_options({n: getattr(self, n) for n in checks}, checks).items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Augment:
        """Build one from `settings`, a mapping of the attributes as a config file has them."""
        if not isinstance(settings, Mapping):
            message = f"the augmentation is {brief(settings)}; give settings such as {{flip: 0.5}}"
            raise InputError("bad_option", message)
        check_names(settings, checks_of(cls), "augmentation")
        return cls(**settings)

    def draw(self, source: Size, key: Key = 0) -> Draw:
        """The changes for frames of the size `source`. The same seed and `key` give the same."""
        random = generator(self.seed, key)
        # Always the same draws, so that changing one setting leaves the others' choices alone.
        flip, area, left, top = random.random(4)
        turn, shear, *tints = random.uniform(-1, 1, 5)
        size = self.size or source
        whole, out = np.array(source[::-1]), np.array(size[::-1])
        zoom = (out / whole).max() / math.sqrt(self.crop[0] + area * (self.crop[1] - self.crop[0]))
        # With no crop asked for, a change of shape keeps the middle.
        place = np.array([left, top]) - 0.5 if self.crop[0] < 1 else 0
        centre = whole / 2 + place * (whole - out / zoom)
        linear = (
            cv2.getRotationMatrix2D((0, 0), turn * self.rotation, zoom)[:, :2]
            @ np.array([[1, math.tan(math.radians(shear * self.shear))], [0, 1]])
            @ np.diag([-1 if flip < self.flip else 1, 1])
        )
        matrix = np.column_stack([linear, out / 2 - linear @ centre])
        colour = _colour(*(1 + self.colour * tint for tint in tints)) if self.colour else None
        return Draw(source, size, matrix, colour)

    def __call__(
        self,
        frames: Pixels,
        key: Key | None = None,
        *,
        tracks: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
    ) -> Augmented:
        """Change uint8 frames [T, H, W, 3], with tracks [..., 2] and boxes [..., 4] in pixels.

        `key` names the draw, such as (epoch, sample). With none, the first frame's pixels do.
        """
        frames = np.ascontiguousarray(frames)
        if frames.dtype != np.uint8 or frames.shape[3:] != (3,) or not frames.size:
            message = f"the frames are {frames.dtype} {list(frames.shape)}"
            raise InputError("unsupported", f"{message}, but must be uint8 [T, H, W, 3]")
        key = zlib.crc32(frames[0].data) if key is None else key
        draw = self.draw((frames.shape[1], frames.shape[2]), key)
        moved = None if tracks is None else draw.points(tracks)
        return Augmented(
            np.stack([draw.frame(frame) for frame in frames]),
            draw.matrix,
            moved,
            None if moved is None else np.all((moved >= 0) & (moved <= draw.size[::-1]), axis=-1),
            None if boxes is None else draw.boxes(boxes),
        )


def _colour(brightness: float, contrast: float, saturation: float) -> Floats:
    # Contrast turns about mid-grey. About each frame's own mean, it would differ along the clip.
    mix = saturation * np.eye(3) + (1 - saturation) * _GREY
    return np.column_stack([brightness * contrast * mix, np.full(3, 127.5 * (1 - contrast))])


def _positions(name: str, given: ArrayLike, width: int) -> Floats:
    array = np.asarray(given, np.float64)
    if array.shape == (0,):
        return array.reshape(0, width)
    if array.shape[-1:] != (width,):
        message = f"{name} has the shape {list(array.shape)}, but must be [..., {width}]"
        raise InputError("unsupported", message)
    return array
