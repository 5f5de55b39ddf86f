"""YOLOv6, as export_onnx.py of its own repository writes it."""

from __future__ import annotations

from ....media.geometry import Size
from .base import Arrays, has_no_objectness, shapes_of
from .yolov5 import YoloV5


class YoloV6(YoloV5):
    """YOLOv5's columns, with one row for each cell and an objectness that is always 1."""

    gives = "[B, cells, 5 + classes], with an objectness of 1"
    threshold = 0.4

    def resembles(self, arrays: Arrays, size: Size) -> bool:
        is_table = len(arrays) == 1 and self.fits(shapes_of(arrays), size)
        return is_table and has_no_objectness(*arrays.values())
