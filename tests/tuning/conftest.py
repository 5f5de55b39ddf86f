import json

import cv2
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

from framelane.handlers.archive import load_pipeline
from framelane.handlers.pipeline.messages import Part, Request
from support.videos import encode_video


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Two videos of coloured blotches. No frame is like another, and many are hard to call."""
    folder = tmp_path_factory.mktemp("footage")
    for seed, count in enumerate((90, 300)):
        coarse = np.random.default_rng(seed).integers(0, 256, (count, 2, 3, 3), np.uint8)
        frames = [cv2.resize(each, (64, 48)) for each in coarse]
        (folder / f"{seed}.mp4").write_bytes(encode_video(frames, preset="ultrafast"))
    return folder / "0.mp4", folder / "1.mp4"


@pytest.fixture
def network(tmp_path):
    """An unpacked archive of a small convolutional classifier with random weights."""
    random = np.random.default_rng(0)
    shapes = {"first": (16, 3, 3, 3), "second": (16, 16, 3, 3), "last": (16, 10)}
    weights = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    steps = [
        helper.make_node("Conv", ["frames", "first"], ["a"], strides=[2, 2]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "second"], ["c"], strides=[2, 2]),
        helper.make_node("GlobalAveragePool", ["c"], ["d"]),
        helper.make_node("Flatten", ["d"], ["e"]),
        helper.make_node("MatMul", ["e", "last"], ["f"]),
        helper.make_node("Identity", ["f"], ["output"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", *shape])]
        for name, shape in (("frames", (3, 32, 32)), ("output", (10,)))
    ]
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(steps, "network", *ends, stored)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    folder = tmp_path / "network"
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    (folder / "framelane.yaml").write_text("size: 32\nmean: 0.5\nstd: 0.25\n")
    return folder


@pytest.fixture(scope="session")
def load():
    return lambda folder: load_pipeline(folder.name, folder, 1, torch.device("cpu"))


@pytest.fixture(scope="session")
def ask():
    def send(pipeline, body=b"", options="describe=true"):
        request = Request(parts=[Part("body", body)], headers={"framelane-options": options})
        [reply] = pipeline.answer([request])
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    return send
