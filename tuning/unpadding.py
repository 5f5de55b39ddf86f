"""Making a letterboxed model take frames at about their own shape, so that it skips the padding."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from ..handlers.model.hooks import Model
from ..handlers.model.transform import Transform
from ..handlers.model.tuning import UNPADDED
from ..handlers.runtimes.onnx_runtime import OnnxRuntime
from ..packing.onnx_metadata import least_stride

# The coarsest grid of most detectors. One with a coarser grid fails at this, and gets a multiple.
_STRIDE = 32


def may_unpad(model: Model, folder: Path) -> bool:
    """Whether an archive pads frames to its full size, though its config does not insist on it."""
    config = model.config
    pads = config.letterbox != "none" and config.stride is None
    return pads and config.layout == "BCHW" and (folder / OnnxRuntime.file).exists()


def write_unpadded(model: Model, folder: Path) -> int | None:
    """Copy the archive's ONNX model into `UNPADDED`, with its height and width left free.

    Returns the stride to pad to, or None if the full size is built into the model's steps.
    """
    import onnx

    assert model.config.size
    saved = onnx.load(folder / OnnxRuntime.file)
    graph = saved.graph
    weights = {each.name for each in graph.initializer}
    [frames] = [each for each in graph.input if each.name not in weights]
    for axis, name in zip(frames.type.tensor_type.shape.dim[2:], "HW", strict=False):
        axis.dim_param = name
    # A runtime would trust the shapes that were noted for the full size.
    del graph.value_info[:]
    for output in graph.output:
        for axis in output.type.tensor_type.shape.dim[1:]:
            axis.Clear()
    (folder / UNPADDED).mkdir()
    OnnxRuntime.save(saved, folder / UNPADDED)
    try:
        runtime = OnnxRuntime(folder / UNPADDED / OnnxRuntime.file, torch.device("cpu"))
    except Exception:  # its errors have no class in common
        return None
    return least_stride(runtime, model.config.size, _STRIDE)


@contextmanager
def padded_to(model: Model, stride: int) -> Iterator[None]:
    """Have `model` prepare frames as it would if it had been tuned to `stride`."""
    before = model.config, model.transform
    model.config = replace(model.config, stride=stride)
    model.transform = Transform(model.config)
    try:
        yield
    finally:
        model.config, model.transform = before
