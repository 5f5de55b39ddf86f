"""How a frame of any size becomes a model's input: scale it, then crop it or pad it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..wire import values
from ..wire.batch import Pixels
from ..wire.results import Rectangle

Size = tuple[int, int]  # height, width

# A frame that would be enlarged to more than this many times as long as it is wide is a sliver.
SLIVER_RATIO = 16
LONGEST_SIDE = 2**14


def check_size(value: Any) -> Size:
    """A size as a user gives one in a setting."""
    try:
        sides = values.several(values.whole(1, LONGEST_SIDE))(value)
        height, width = sides * 2 if len(sides) == 1 else sides
    except ValueError:
        raise ValueError(f"a number of pixels up to {LONGEST_SIDE}, or [height, width]") from None
    return height, width


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    """The rule by which a frame is scaled, and then cropped or padded.

    Attributes:
        size: The model's input, which is cropped from the centre. With no `resize` and no
            `letterbox`, the frame is stretched to it. With no `size` either, it keeps its own.
        resize: The short side to scale to, or a height and width.
        max_side: The most that the long side may then be.
        crop_rounding: Which way a crop moves when it cannot lie exactly in the centre.
        letterbox: "centre" or "top_left". The whole frame is then scaled to lie within `size`,
            and is put at that place with padding around it.
        stride: With a letterbox, leave out the padding in whole steps of this many pixels. The
            input then has about the frame's own shape.
    """

    size: Size | None = None
    resize: int | Size | None = None
    max_side: int | None = None
    crop_rounding: str = "nearest"
    letterbox: str | None = None
    stride: int | None = None

    def scaled(self, full: Size) -> Size:
        """The size before cropping or padding. Scaling a frame of that size changes nothing."""
        if self.letterbox and self.size:
            return _within(full, self.size, down=self.letterbox == "top_left")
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
        """Top, left, height and width of the model's input, in pixels of a scaled frame.

        With a letterbox the window reaches past the frame, so its top and left may be negative.
        """
        height, width = self.size or scaled
        if self.letterbox and self.stride:
            height = scaled[0] + (height - scaled[0]) % self.stride
            width = scaled[1] + (width - scaled[1]) % self.stride
        if self.letterbox == "top_left":
            return 0, 0, height, width
        if self.letterbox:
            return -((height - scaled[0]) // 2), -((width - scaled[1]) // 2), height, width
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
        fields = asdict(self)
        if not self.stride:
            del fields["stride"]
        if not fields.pop("letterbox"):
            return fields
        # A client that knows no letterbox would stretch frames to `size`. With none, it sends
        # them whole.
        return fields | {"size": None, "letterbox": self.letterbox, "letterbox_size": self.size}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Fit:
        given = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        if fields.get("letterbox_size"):
            given["size"] = fields["letterbox_size"]
        sized: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in given.items()
        }
        return cls(**sized)


def _within(full: Size, size: Size, *, down: bool) -> Size:
    """The largest size within `size` that has the shape of `full`.

    Ultralytics, which centres a frame, rounds its sides. YOLOX rounds them `down`.
    """
    # Rounding down can leave even the long side one pixel short. Such a frame is already scaled.
    if down and min(size[0] - full[0], size[1] - full[1]) == 1:
        return full
    ratio = min(size[0] / full[0], size[1] / full[1])
    whole = math.floor if down else round
    return max(1, whole(full[0] * ratio)), max(1, whole(full[1] * ratio))


def map_box(box: Rectangle, size: Size, region: Rectangle) -> Rectangle:
    """A box in a picture of `size`, in the coordinates of the `region` that the picture shows."""
    x1, y1, x2, y2 = region
    across, down = (x2 - x1) / size[1], (y2 - y1) / size[0]
    return x1 + box[0] * across, y1 + box[1] * down, x1 + box[2] * across, y1 + box[3] * down


def cut_out(pixels: Pixels, box: Rectangle, region: Rectangle) -> Pixels:
    """The pixels of `box`, at least one, in a picture that shows `region`. They are no copy."""
    cuts = []
    for axis, length in ((1, pixels.shape[0]), (0, pixels.shape[1])):
        near, far = region[axis], region[axis + 2]
        low, high = sorted((box[at] - near) * length / (far - near) for at in (axis, axis + 2))
        first = min(max(math.floor(low), 0), length - 1)
        cuts.append(slice(first, max(math.ceil(high), first + 1)))
    return pixels[tuple(cuts)]
