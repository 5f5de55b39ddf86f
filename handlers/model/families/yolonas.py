"""YOLO-NAS, as super-gradients exports it without its postprocessing."""

from __future__ import annotations

from ....media.geometry import Size
from .base import Arrays, Shapes, is_cell_count, shapes_of
from .plain import Plain, in_order


class YoloNas(Plain):
    """A box in pixels and a score for each class, for every cell of its grids."""

    gives = "boxes [B, cells, 4] and scores [B, cells, classes]"
    threshold = 0.25
    most_boxes = 300

    def fits(self, shapes: Shapes, size: Size) -> bool:
        return super().fits(shapes, size) and [len(each) for each in in_order(shapes)] == [2, 2]

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        return self.fits(shapes_of(arrays), size) and is_cell_count(len(in_order(arrays)[0]), size)

    def count_classes(self, shapes: Shapes) -> int:
        return in_order(shapes)[1][1]
