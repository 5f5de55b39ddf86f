"""Workflow nodes, called one after another with no server."""

import json
import subprocess
import sys

import numpy as np
import pytest

from framelane.handlers.pipeline.messages import Part, Request
from framelane.media import Frame
from framelane.wire import FrameBatch
from framelane.workflows import crop_to_boxes, decode, node, transform
from framelane.workflows.base import Place
from support.pictures import encode, spot

FRAME = spot((20, 20, 100, 60), 0) | spot((150, 100, 300, 220), 2)


def run(node, **parents):
    request = Request(parts=[Part(name, body) for name, body in parents.items()])
    reply = node.answer(request, Place("flow__node", 1, 2**28))
    assert reply.error is None
    return reply.body


@node
def rebuilt(frames):
    return [Frame(frame.index, frame.time, frame.pixels, (0, 0, 1, 1)) for frame in frames]


@pytest.mark.parametrize(
    "between",
    [
        transform.using(resize=40, size=32, flip="horizontal"),
        node(lambda frames: frames[::-1]),
        rebuilt,
    ],
)
def test_a_crops_answer_finds_its_box_through_other_nodes(pipeline, ask, between):
    corners = [[20.1, 20.7, 99.3, 60], [150, 100.3, 300, 219.9]]
    boxes = [{"label": "thing", "score": 0.9, "box": box} for box in corners]
    found = {"results": [{"index": 0, "time": None, "boxes": boxes}], "warnings": []}
    frames = run(decode, body=encode(FRAME, ".png"))
    crops = run(crop_to_boxes, decode=frames, detect=json.dumps(found).encode())
    [(_, reply)] = ask(pipeline(), run(between, body=crops))
    [result] = reply["results"]
    assert [box["labels"][0]["label"] for box in result["boxes"]] == ["red", "blue"]
    assert "labels" not in result


def test_a_node_never_enlarges_a_whole_sliver():
    sliver = encode(np.full((1, 1500, 3), 200, np.uint8), ".png")
    for each, shape in (
        (decode.using(resize=235), (1, 1500, 3)),
        (transform.using(resize=235, size=224), (224, 224, 3)),
    ):
        [frame] = FrameBatch.from_bytes(run(each, body=sliver)).frames
        assert frame.shape == shape
        assert (frame == 200).all()


def test_only_a_node_that_scales_needs_torch():
    code = """
import sys
from framelane.handlers.pipeline.messages import Part, Request
from framelane.workflows import base, decode, node, packed, transform

body = sys.stdin.buffer.read()
for each in (decode, node(lambda frames: frames), transform.using(flip="vertical")):
    each.preload()
    reply = each.answer(Request(parts=[Part("body", body)]), base.Place("flow__node", 1, 2**28))
    assert reply.error is None
    body = reply.body
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], input=encode(FRAME), check=True)
