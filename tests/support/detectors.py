"""Tiny ONNX files that find the red box in a frame, and report it as each family would.

A stand-in sees the box only if red is in the channel, and at the level, that its family expects.
Every number of its output is a weighted sum of the box's measures.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx.parser

SIDE = 128
CELLS = 16 * 16 + 8 * 8 + 4 * 4
NAMES = ["cat", "red box", "dog"]

X1, Y1, X2, Y2, LOG_WIDTH, LOG_HEIGHT, ONE = np.eye(7, dtype=np.float32)
CX, CY, WIDTH, HEIGHT = (X1 + X2) / 2, (Y1 + Y2) / 2, X2 - X1, Y2 - Y1
CORNERS, CENTRED = [X1, Y1, X2, Y2], [CX, CY, WIDTH, HEIGHT]
# The same box a pixel further right, which NMS must drop.
ECHO = [CX + ONE, CY, WIDTH, HEIGHT]
POSE = [X1, Y1, 0.75 * ONE, CX, Y2, 0.25 * ONE]

_MEASURE = """
<ir_version: 9, opset_import: ["": 17]>
measure (float[1, 3, {side}, {side}] images) => () {{
    plane = Gather<axis = 1>(images, channel)
    above = Greater(plane, low)
    below = Less(plane, high)
    both = And(above, below)
    red = Cast<to = 1>(both)
    columns = ReduceMax<axes = [1], keepdims = 0>(red)
    rows = ReduceMax<axes = [2], keepdims = 0>(red)
    marks = Concat<axis = 0>(columns, rows)
    first = ArgMax<axis = 1, keepdims = 0>(marks)
    last = ArgMax<axis = 1, keepdims = 0, select_last_index = 1>(marks)
    near = Cast<to = 1>(first)
    end = Cast<to = 1>(last)
    far = Add(end, one)
    sides = Sub(far, near)
    logs = Log(sides)
    measures = Concat<axis = 0>(near, far, logs, one)
}}
"""


@dataclass
class StandIn:
    """`outputs` are weights [..., 7], and `given` is what a user must say to pack the file."""

    outputs: dict
    given: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)
    channel: int = 0
    level: float = 1

    def save(self, path):
        model = onnx.parser.parse_model(_MEASURE.format(side=SIDE))
        constants = {
            "channel": np.array(self.channel),
            "low": np.float32(0.5 * self.level),
            "high": np.float32(1.01 * self.level),
            "one": np.ones(1, np.float32),
        }
        for name, weights in self.outputs.items():
            constants[f"{name}_weights"] = np.float32(weights)[None]
            node = onnx.helper.make_node("MatMul", [f"{name}_weights", "measures"], [name])
            model.graph.node.append(node)
            shape = [1, *weights.shape[:-1]]
            model.graph.output.append(onnx.helper.make_tensor_value_info(name, 1, shape))
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(value), name)
            for name, value in constants.items()
        )
        onnx.helper.set_model_props(model, {k: str(v) for k, v in self.metadata.items()})
        onnx.save(model, path)
        return path


def numbers(*values):
    return [value * ONE for value in values]


def table(count, rows):
    """`count` rows of zeros, but for those in `rows`, which are given by their places."""
    whole = np.zeros((count, len(next(iter(rows.values()))), 7), np.float32)
    for place, row in rows.items():
        whole[place] = row
    return whole


def _ultralytics(task, outputs, **more):
    names = dict(enumerate(NAMES))
    return StandIn(outputs, metadata={"task": task, "names": names, "imgsz": [SIDE] * 2} | more)


def _raw(*last):
    rows = {5: [*ECHO, *numbers(0, 0.6, 0), *last], 9: [*CENTRED, *numbers(0.1, 0.9, 0), *last]}
    return table(CELLS, rows).swapaxes(0, 1)


def _end_to_end(*last):
    return table(300, {0: [*CORNERS, *numbers(0.9, 1), *last]})


# Two prototypes. The first is the left half of the input, and the second the right half.
_HALVES = np.where(np.arange(32) < 16, 1, -1) * np.array([1, -1])[:, None, None] * np.ones((32, 1))
PROTOTYPES = _HALVES[..., None] * ONE
_LEFT = numbers(1, 0)
_V5_ROWS = {7: [*CENTRED, *numbers(0.9, 0, 1, 0)], 8: [*ECHO, *numbers(0.9, 0, 0.7, 0)]}
# The third cell in the second row of the grid at stride 16.
_IN_CELL = [
    CX / 16 - 2 * ONE,
    CY / 16 - ONE,
    *(s - np.log(16) * ONE for s in (LOG_WIDTH, LOG_HEIGHT)),
]
_DECODED = table(CELLS, dict.fromkeys(range(CELLS), numbers(SIDE / 2, 1, 1, 1, 0, 0, 0, 0)))
_DECODED[:2] = [[*CENTRED, *numbers(1, 0, 0.9, 0)], [*ECHO, *numbers(1, 0.8, 0, 0)]]
_QUERIES = {
    "dets": table(20, {3: [measure / SIDE for measure in CENTRED]}),
    "labels": table(
        20, dict.fromkeys(range(20), numbers(-9, -9, -9)) | {3: numbers(-2, 2.1972, -9)}
    ),
}


_FRACTIONS = [measure / SIDE for measure in CENTRED]
# Every query has a box, and a score that is never exactly 0.
_UNSURE = dict.fromkeys(range(300), numbers(0.5, 0.5, 0.25, 0.25, 0.01, 0.02, 0.01))
_RTDETR_ROWS = _UNSURE | {4: [*_FRACTIONS, *numbers(0.1, 0.9, 0.1)]}
_RTDETR_BEST = {n: [*row[:5], 2 * ONE] for n, row in _UNSURE.items()}
_V6_ROWS = dict.fromkeys(range(CELLS), numbers(SIDE / 2, 1, 1, 1, 1, 0, 0, 0))
_V6_ROWS |= {7: [*CENTRED, *numbers(1, 0, 0.9, 0)], 8: [*ECHO, *numbers(1, 0, 0.7, 0)]}
_NAS = {
    "boxes": table(CELLS, {7: CORNERS, 8: [X1 + ONE, Y1, X2 + ONE, Y2]}),
    "scores": table(CELLS, {7: numbers(0, 0.9, 0), 8: numbers(0, 0.7, 0)}),
}


def rfdetr(logits, names, more=None, **metadata):
    """An export of RF-DETR 1.13. `logits` are those of the query that has the box."""
    others = dict.fromkeys(range(20), numbers(*[-9] * len(logits)))
    outputs = _QUERIES | {"labels": table(20, others | {3: numbers(*logits)})} | (more or {})
    stated = {
        "schema_version": 1, "task": "detect", "input_shape": [1, 3, SIDE, SIDE],
        "outputs": {"pred_boxes": "dets", "pred_logits": "labels"}, "resize_antialias": False,
        "means": [0.5] * 3, "stds": [0.125] * 3, "class_names": list(names.values()),
        "class_id_to_name": names, "num_classes": len(logits) - 1, "trace_alpha": 0.2,
    }  # fmt: skip
    text = json.dumps(stated | metadata)
    return StandIn(outputs, metadata={"rfdetr_inference": text}, level=0.5 / 0.125)


def _named(family, outputs, **more):
    return StandIn(outputs, {"family": family, "labels": NAMES}, **more)


STAND_INS = {
    "raw": _ultralytics("detect", {"output0": _raw()}),
    "end to end": _ultralytics("detect", {"output0": _end_to_end()}, end2end=True),
    "segment": _ultralytics("segment", {"output0": _raw(*_LEFT), "output1": PROTOTYPES}),
    "segment, end to end": _ultralytics(
        "segment", {"output0": _end_to_end(*_LEFT), "output1": PROTOTYPES}, args={"nms": True}
    ),
    "pose": _ultralytics("pose", {"output0": _raw(*POSE)}, kpt_shape=[2, 3]),
    "pose, end to end": _ultralytics("pose", {"output0": _end_to_end(*POSE)}, kpt_shape=[2, 3]),
    "yolov5": StandIn(
        {"output0": table(3 * CELLS, _V5_ROWS)}, {"family": "yolov5"}, {"names": NAMES}
    ),
    "segment, yolov5": _named(
        "yolov5",
        {"output0": table(3 * CELLS, {7: _V5_ROWS[7] + _LEFT}), "output1": PROTOTYPES},
    ),
    "yolox": _named(
        "yolox",
        {"output": table(CELLS, {256 + 8 + 2: [*_IN_CELL, *numbers(0.9, 0, 1, 0)]})},
        channel=2,
        level=255,
    ),
    "yolox, decoded": _named("yolox", {"output": _DECODED}, channel=2, level=255),
    "rfdetr": _named("rfdetr", _QUERIES, level=(1 - 0.485) / 0.229),
    # Its spare class is last, and is sure of the box too.
    "rfdetr, fine-tuned": rfdetr((-2, 2.1972, -9, 1), dict(enumerate(NAMES))),
    "rtdetr": _ultralytics(
        "detect", {"output0": table(300, _RTDETR_ROWS)}, description="Ultralytics rtdetr-l model"
    ),
    "rtdetr, best class": _ultralytics(
        "detect",
        {"output0": table(300, _RTDETR_BEST | {0: [*_FRACTIONS, *numbers(0.9, 1)]})},
        head="RTDETRDecoder",
    ),
    "rtdetr, two classes": _ultralytics(
        "detect",
        {"output0": table(300, _RTDETR_ROWS)[:, :6]},
        head="RTDETRDecoder",
        names=NAMES[:2],
    ),
    "yolov6": _named("yolov6", {"outputs": table(CELLS, _V6_ROWS)}),
    "yolonas": _named("yolonas", _NAS),
}
CLASSIFIER = _ultralytics("classify", {"output0": np.array(numbers(0.1, 0.7, 0.2))})
