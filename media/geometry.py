"""How a frame of any size becomes a model's input: scale, then crop the centre."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..wire.results import Rectangle

Size = tuple[int, int]  # height, width

# A frame that would be enlarged to more than this many times as long as it is wide is a sliver.
SLIVER_RATIO = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    """`resize` is the short side, or a height and width. `max_side` caps the long side.

    `size` is the model's input, cropped from the centre. With no `resize`, the frame is stretched
    to it. With neither, frames keep their size.
    """

    size: Size | None = None
    resize: int | Size | None = None
    max_side: int | None = None
    crop_rounding: str = "nearest"

    def scaled(self, full: Size) -> Size:
        """The size before the crop. Scaling a frame of that size again changes nothing."""
        if not isinstance(self.resize, int):
            return self.resize or self.size or full
        short, long = sorted(full)
        # Rounded down, as torchvision and transformers do.
        sides = (self.resize, self.resize * long // short)
        if self.max_side and sides[1] > self.max_side:
            sides = (max(1, round(self.max_side * short / long)), self.max_side)
        return sides if full[0] <= full[1] else (sides[1], sides[0])

    def is_sliver(self, full: Size) -> bool:
        """Whether the frame is so thin that scaling all of it would make it huge."""
        if not isinstance(self.resize, int):
            return False
        height, width = self.scaled(full)
        return height * width > max(full[0] * full[1], SLIVER_RATIO * self.resize**2)

    def window(self, scaled: Size) -> tuple[int, int, int, int]:
        """Top, left, height and width of the crop from a scaled frame."""
        height, width = self.size or scaled
        # torchvision rounds and transformers floors. That one pixel moves an embedding by 2%.
        place = math.floor if self.crop_rounding == "down" else round
        return place((scaled[0] - height) / 2), place((scaled[1] - width) / 2), height, width

    def region(self, full: Size, region: Rectangle) -> Rectangle:
        """The part of `region` that the model sees, for a frame of size `full` that shows it."""
        scaled = self.scaled(full)
        top, left, height, width = self.window(scaled)
        part = (left, top, left + width, top + height)
        return map_box(part, scaled, region)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Fit:
        given = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        sized: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in given.items()
        }
        return cls(**sized)


def map_box(box: Rectangle, size: Size, region: Rectangle) -> Rectangle:
    """A box in a picture of `size`, in the coordinates of the `region` that the picture shows."""
    x1, y1, x2, y2 = region
    across, down = (x2 - x1) / size[1], (y2 - y1) / size[0]
    return x1 + box[0] * across, y1 + box[1] * down, x1 + box[2] * across, y1 + box[3] * down
