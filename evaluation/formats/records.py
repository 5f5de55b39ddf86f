"""What the formats have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...media.geometry import Size
from ...wire import Box
from ...wire.results import Rectangle


@dataclass(frozen=True, slots=True)
class TrueBox:
    """One labelled object, as x1, y1, x2, y2. A crowd's box covers many, and none must be found.

    `area` is that of its mask, by which COCO tells small objects from large ones.
    """

    label: str
    box: Rectangle
    is_crowd: bool = False
    area: float | None = None


@dataclass(slots=True)
class LabelledImage:
    """One image of a dataset.

    Attributes:
        name: What messages and the results call it.
        path: Its file.
        objects: What is in it.
        size: The height and width at which it was labelled, if the dataset says.
        fault: Why its labels cannot be used.
    """

    name: str
    path: Path
    objects: list[TrueBox] = field(default_factory=list)
    size: Size | None = None
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class DetectionDataset:
    """Labelled images. With `in_fractions`, boxes are fractions of the image and not pixels."""

    classes: Sequence[str]
    images: Sequence[LabelledImage]
    in_fractions: bool = False
    notes: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class ExportedFrame:
    """A frame with a model's boxes. `picture` is its file's name, and `index` its number."""

    picture: str
    index: int
    size: Size
    boxes: Sequence[Box]
