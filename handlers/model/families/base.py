"""What every detector family must say and do, and the steps that several of them share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ....media.geometry import Size
from ....wire.errors import ConfigError
from ...config import ModelConfig

Array = NDArray[Any]
# A model's outputs for one frame, by name, and their shapes. Neither has the batch's axis.
Arrays = Mapping[str, Array]
Shapes = Mapping[str, tuple[int, ...]]

# The strides of the grids that a YOLO predicts on: the usual three, and with one more at an end.
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidates:
    """The objects in one frame that reach the threshold, placed in pixels of the model's input.

    Attributes:
        boxes: [N, 4], as x1, y1, x2, y2.
        scores: [N].
        classes: [N], the number of each one's class.
        chances: [N, classes], each one's score for every class, if the best class was chosen here.
        keypoints: For each object, [K, 3] as x, y, score, or [K, 2], if the model gives poses.
        mask: A function from a row to the logits of its mask, on a grid over the whole input.
            Masks are costly, so one is made only for an object that is kept.
        final: Whether the model has itself dropped the boxes that overlap.
    """

    boxes: Array
    scores: Array
    classes: Array
    chances: Array | None = None
    keypoints: Array | Sequence[Array] | None = None
    mask: Callable[[int], Array] | None = None
    final: bool = False


class Family(ABC):
    """One project's way to lay out a detector's output.

    Attributes:
        gives: That layout in words, for messages.
        threshold: The least score that is kept, unless a request says otherwise.
        most_boxes: The most boxes in a result, unless a request gives `top_k`.
    """

    gives: ClassVar[str]
    threshold: ClassVar[float] = 0.5
    most_boxes: ClassVar[int | None] = None

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    @abstractmethod
    def fits(self, shapes: Shapes, size: Size) -> bool:
        """Whether outputs of these shapes can be read, for an input of `size`."""

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        """Whether these outputs are so typical of the family that it is worth suggesting."""
        return self.fits(shapes_of(arrays), size)

    @abstractmethod
    def count_classes(self, shapes: Shapes) -> int | None:
        """How many classes outputs that fit have scores for, or None if they do not show it."""

    @abstractmethod
    def decode(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        """The objects that score `threshold` or more, from outputs that fit."""

    def read(self, arrays: Arrays, size: Size, threshold: float) -> Candidates:
        """`decode`, after a check that the outputs fit."""
        shapes = shapes_of(arrays)
        if not self.fits(shapes, size):
            listed = {name: list(shape) for name, shape in shapes.items()}
            raise ConfigError(
                f"a detector must give {self.gives}, but each frame gets {listed}; wrap it or "
                "override postprocess"
            )
        return self.decode(arrays, size, threshold)


def shapes_of(arrays: Arrays) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}


def reaching(scores: Array, threshold: float) -> Array:
    """The places of the scores that are `threshold` or more. NaN is a fault of the model."""
    if np.isnan(scores).any():
        raise ValueError("the model gave NaN")
    return np.flatnonzero(scores >= threshold)


def corners(boxes: Array) -> Array:
    """Boxes [N, 4] given by centre, width and height, as x1, y1, x2, y2."""
    centres, halves = boxes[:, :2], boxes[:, 2:4] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def in_pixels(boxes: Array, size: Size) -> Array:
    """Boxes [N, 4] given as fractions of an input of `size`, in its pixels."""
    return np.asarray(boxes * np.array(size[::-1] * 2, np.float32))


def are_fractions(boxes: Array) -> bool:
    """Whether boxes [N, 4] are too small to be in pixels. A box may reach past the input."""
    return bool(np.any(boxes % 1) and np.abs(boxes).max() <= 2)


def count_cells(size: Size, strides: Sequence[int]) -> int:
    """The number of cells in the grids that a YOLO with these strides lays over its input."""
    return sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in strides)


def is_cell_count(count: int, size: Size) -> bool:
    return any(count == count_cells(size, strides) for strides in STRIDES)


def has_no_objectness(table: Array) -> bool:
    """Whether the fifth column is a stand-in that is always 1, as YOLOv6's is."""
    return bool(np.all(table[:, 4] == 1))


def best_with_objectness(table: Array, classes: int, threshold: float) -> tuple[Array, Array]:
    """The rows of `table` that reach `threshold`, with each one's score for every class.

    A row has a box, the chance that it holds an object, and then the chance of each class.
    """
    # A score is the product of two chances, so most rows can be dropped by the first alone.
    rows = reaching(table[:, 4], threshold)
    chances = table[rows, 5 : 5 + classes] * table[rows, 4:5]
    kept = reaching(chances.max(axis=1), threshold)
    return rows[kept], chances[kept]


def best_class(chances: Array) -> dict[str, Any]:
    """The fields of `Candidates` that follow from a score [N, classes] for every class."""
    return {"scores": chances.max(axis=1), "classes": chances.argmax(axis=1), "chances": chances}


def table_and_prototypes(shapes: Shapes) -> tuple[int, int, int]:
    """The rows and columns of a YOLO's table of objects, and its number of mask prototypes.

    All are 0 for outputs that are not one table, with or without prototypes [P, H, W].
    """
    match sorted(shapes.values(), key=len):
        case [(rows, columns)]:
            return rows, columns, 0
        case [(rows, columns), (prototypes, _, _)]:
            return rows, columns, prototypes
    return 0, 0, 0


def mixed_masks(weights: Array, prototypes: Array) -> Callable[[int], Array]:
    """The masks of objects that each have a row of `weights`, one for each of the prototypes."""
    # Not a matrix product, for which numpy would start threads of its own.
    return lambda row: np.asarray(np.einsum("p,phw->hw", weights[row], prototypes))
