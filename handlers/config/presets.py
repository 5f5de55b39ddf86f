"""Settings that have a name: those of each detector family, and COCO's labels."""

from __future__ import annotations

from typing import Any

_YOLO: dict[str, Any] = {"letterbox": "centre", "antialias": False}

# What `family` stands for in a config. The code that reads each one's output is in model/families.
FAMILY_SETTINGS: dict[str, dict[str, Any]] = {
    "ultralytics": _YOLO | {"nms": 0.7},
    "yolov5": _YOLO | {"nms": 0.45},
    "yolox": {
        "letterbox": "top_left",
        "antialias": False,
        "channels": "BGR",
        "pixel_range": 255,
        "nms": 0.45,
        "nms_across_classes": True,
    },
    "rfdetr": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "rtdetr": {"antialias": False},
    "yolov6": _YOLO | {"nms": 0.45},
    "yolonas": _YOLO | {"nms": 0.7},
}

# The label of a score that stands for no class.
NO_CLASS = "N/A"

COCO = [
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich",
    "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote",
    "keyboard", "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "book",
    "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
]  # fmt: skip

# COCO's own ids run up to 90, and these have no class. DETR and torchvision's detectors use them.
_GAPS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_91 = [
    NO_CLASS if number in _GAPS else COCO[number - sum(gap < number for gap in _GAPS)]
    for number in range(91)
]

LABEL_SETS = {"coco": COCO, "coco91": COCO_91}
