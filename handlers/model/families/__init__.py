"""The detector families. Each knows how one project's models lay out their output."""

from __future__ import annotations

from ...config import ModelConfig
from .base import Family
from .plain import Plain
from .rfdetr import RfDetr
from .rtdetr import RtDetr
from .ultralytics import Ultralytics
from .yolonas import YoloNas
from .yolov5 import YoloV5
from .yolov6 import YoloV6
from .yolox import YoloX

# Each name that a config may give as `family`. config/presets.py has the settings that go with it.
FAMILIES: dict[str, type[Family]] = {
    "ultralytics": Ultralytics,
    "yolov5": YoloV5,
    "yolov6": YoloV6,
    "yolox": YoloX,
    "rfdetr": RfDetr,
    "rtdetr": RtDetr,
    "yolonas": YoloNas,
}

__all__ = ["FAMILIES", "Family", "Plain", "family_of"]


def family_of(config: ModelConfig) -> Family:
    """The family that reads the output of the detector that `config` describes."""
    return (FAMILIES[config.family] if config.family else Plain)(config)
