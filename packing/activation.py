"""Choosing what turns a classifier's output into scores, so that none is applied twice."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..common.errors import UserError
from ..handlers.config import ModelConfig
from ..handlers.model.own_softmax import are_shares
from ..handlers.model.tasks.base import class_rows, main_output
from ..handlers.runtimes import Outputs, Runtime, load_runtime
from ..handlers.runtimes.onnx_runtime import OnnxRuntime
from .export import Trial

# ONNX operations that hand on the values of their first input.
_PASSING = (
    "Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Dropout",
    "QuantizeLinear", "DequantizeLinear",
)  # fmt: skip


def with_own_activation(
    config: ModelConfig, trials: Sequence[Trial], folder: Path, given: Mapping[str, Any]
) -> ModelConfig:
    """The config, with no activation for a classifier in `folder` that gives scores itself.

    A log-softmax needs nothing of this, since the softmax of its output is the right score.
    """
    batch, outputs = trials[0]
    scores = class_rows(outputs, len(batch))
    if config.activation == "none" or scores is None or not _are_scores(scores):
        return config
    runtime = load_runtime(folder, torch.get_num_threads(), torch.device("cpu"))
    own = "softmax" if are_shares(scores) else _last_activation(runtime, folder, batch)
    if own and "activation" in given:
        raise UserError(
            f"activation is {config.activation}, but the model ends in a {own} of its own; leave "
            "activation out, or use none"
        )
    if own:
        return replace(config, activation="none")
    if "activation" in given or not all(
        _are_scores(main_output(runtime(each))) for each in _extremes(batch)
    ):
        return config
    raise UserError(
        "this model's outputs all lie from 0 to 1, so they may be scores already; say which with "
        "--config: `activation: none` if they are, or softmax or sigmoid if they are logits"
    )


def with_usable_activation(
    config: ModelConfig, outputs: Outputs, given: Mapping[str, Any], hooks: Collection[str]
) -> ModelConfig:
    """The config, with a sigmoid for a classifier of one class. Its softmax is always 1."""
    if config.activation != "softmax" or main_output(outputs)[0].numel() != 1:
        return config
    if "activation" in given:
        if "postprocess" in hooks:
            return config
        raise UserError(
            "activation is softmax, but the model gives one score, which would always be 1; "
            "use sigmoid or none"
        )
    return replace(config, activation="sigmoid")


def _are_scores(values: Tensor) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _extremes(batch: Tensor) -> list[Tensor]:
    """Inputs far from any frame. Logits that lay from 0 to 1 by chance leave that range on them."""
    if batch.dtype == torch.uint8:
        return [torch.zeros_like(batch), torch.full_like(batch, 255)]
    return [batch * 100, batch * -100]


def _last_activation(runtime: Runtime, folder: Path, batch: Tensor) -> str | None:
    """The sigmoid or softmax from which the model's scores come straight, if there is one."""
    if isinstance(runtime, OnnxRuntime):
        return _last_in_onnx(folder / runtime.file)
    with _Sigmoids() as sigmoids:  # type: ignore[no-untyped-call]
        scores = main_output(runtime(batch[:1]))
    # A model with a fixed batch is given more rows, of which only the first comes back.
    first = sigmoids.last.flatten()[: scores.numel()]
    return "sigmoid" if torch.equal(first, scores.flatten()) else None


def _last_in_onnx(path: Path) -> str | None:
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    makers = {name: node for node in graph.node for name in node.output}
    names = [output.name for output in graph.output]
    node = makers.get("logits" if "logits" in names else names[0])
    while node is not None and node.op_type in _PASSING:
        node = makers.get(node.input[0])
    last = "" if node is None else node.op_type.lower().removeprefix("qlinear")
    return last if last in ("sigmoid", "softmax") else None


class _Sigmoids(TorchDispatchMode):
    """Keeps what the last sigmoid that torch ran gave."""

    last = torch.empty(0)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func.overloadpacket in (torch.ops.aten.sigmoid, torch.ops.aten.sigmoid_):
            self.last = result.float()
        return result
