"""Frames and models that are made on the spot. The weights are random, which costs the same."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

SIDE, CLASSES = 640, 80


def frames(count: int) -> list[Any]:
    """720p frames with detail at several scales. As a JPEG, each takes about 100 KB."""
    import cv2
    import numpy as np

    random, scene = np.random.default_rng(0), np.full((720, 1280, 3), 128.0)
    for cell, contrast in ((160, 45), (20, 15), (5, 5)):
        coarse = random.normal(0, contrast, (720 // cell, 1280 // cell, 3))
        scene += cv2.resize(coarse, (1280, 720), interpolation=cv2.INTER_CUBIC)
    pixels = scene.clip(0, 255).astype(np.uint8)
    return [np.roll(pixels, 4 * number, axis=1) for number in range(count)]


def jpegs(count: int) -> list[bytes]:
    import cv2

    quality = [cv2.IMWRITE_JPEG_QUALITY, 85]
    return [cv2.imencode(".jpg", frame, quality)[1].tobytes() for frame in frames(count)]


def check_reply(body: bytes, count: int) -> None:
    """A server that refuses frames quickly must not pass for a fast one."""
    reply = json.loads(body)
    answered = [each for each in reply.get("results", ()) if not each.get("error")]
    if len(answered) != count:
        raise RuntimeError(f"{len(answered)} of {count} frames were answered: {body[:120]!r}")


def resnet() -> Any:
    import timm
    import torch

    torch.manual_seed(0)
    return timm.create_model("resnet18", pretrained=False).eval()


def write_yolo(path: Path) -> Path:
    """A detector of about a nano YOLO's cost, with a dynamic Ultralytics export's metadata.

    Its output has that layout too. Its boxes mean nothing, and a few reach the threshold.
    """
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    random, steps, weights = np.random.default_rng(0), [], []

    def step(kind: str, *inputs: Any, **settings: Any) -> str:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                weights.append(numpy_helper.from_array(each, f"weight{len(weights)}"))
            names.append(each if isinstance(each, str) else weights[-1].name)
        steps.append(helper.make_node(kind, names, [f"step{len(steps)}"], **settings))
        return str(steps[-1].output[0])

    def conv(x: str, before: int, after: int, stride: int = 1) -> str:
        kernel = random.normal(0, (2.5 / (9 * before)) ** 0.5, (after, before, 3, 3)).astype("f")
        x = step("Conv", x, kernel, strides=[stride] * 2, pads=[1] * 4)
        return step("Mul", x, step("Sigmoid", x))

    x, before, tables = "images", 3, []
    for width, depth in ((16, 0), (32, 2), (64, 5), (128, 5), (256, 4)):
        x, before = conv(x, before, width, 2), width
        for _ in range(depth):
            x = conv(x, width, width)
        if width >= 64:
            kernel = random.normal(0, width**-0.5, (4 + CLASSES, width, 1, 1)).astype("f")
            tables.append(step("Reshape", step("Conv", x, kernel), np.array([0, 0, -1])))
    table = step("Concat", *tables, axis=2)
    ones = np.ones(4 + CLASSES, "f")
    table = step("InstanceNormalization", table, ones, np.float32([-1] * 4 + [-5.5] * CLASSES))
    units = np.float32([SIDE, SIDE, 100, 100] + [1] * CLASSES)[:, None]
    steps.append(helper.make_node("Mul", [step("Sigmoid", table), "units"], ["output0"]))
    weights.append(numpy_helper.from_array(units, "units"))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])]
        for name, shape in (("images", (3, "height", "width")), ("output0", (4 + CLASSES, "cells")))
    ]
    graph = helper.make_graph(steps, "yolo", *ends, weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    names = {number: f"class {number}" for number in range(CLASSES)}
    stated = {"task": "detect", "imgsz": [SIDE, SIDE], "stride": 32, "names": names}
    helper.set_model_props(model, {key: str(value) for key, value in stated.items()})
    onnx.save(model, path)
    return path
