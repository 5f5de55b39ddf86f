"""Running a model file: ONNX Runtime where there is an ONNX file, and otherwise torch."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...wire.errors import ConfigError

ONNX, EXPORTED, SCRIPTED = "model.onnx", "model.pt2", "model.pt"

Outputs = dict[str, Tensor]


def named(outputs: Any) -> Outputs:
    """A tensor, or a sequence or mapping of them, as a mapping."""
    if isinstance(outputs, Tensor):
        return {"output": outputs}
    if isinstance(outputs, list | tuple):
        single = len(outputs) == 1
        outputs = {"output" if single else f"output_{i}": item for i, item in enumerate(outputs)}
    if not isinstance(outputs, Mapping) or not all(isinstance(v, Tensor) for v in outputs.values()):
        raise ConfigError("the model must give a tensor, or a tuple or dict of tensors; wrap it")
    return dict(outputs)


class Runtime(ABC):
    """`shape` is the input that the file declares, with None for a free axis."""

    shape: tuple[int | None, ...] = ()
    dtype = torch.float32

    def __call__(self, batch: Tensor) -> Outputs:
        batch = batch.to(self.dtype) if batch.is_floating_point() else batch
        fixed = self.shape[0] if self.shape else None
        if fixed in (None, len(batch)):
            return self.run(batch)
        assert fixed
        parts = [self.run(pad(part, fixed)) for part in batch.split(fixed)]
        return {name: torch.cat([part[name] for part in parts])[: len(batch)] for name in parts[0]}

    @abstractmethod
    def run(self, batch: Tensor) -> Outputs: ...


def pad(batch: Tensor, count: int) -> Tensor:
    return torch.cat([batch, batch[-1:].expand(count - len(batch), *batch.shape[1:])])


class OnnxRuntime(Runtime):
    def __init__(self, path: Path, threads: int, device: torch.device) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.log_severity_level = 3
        # Spinning between chunks would take the cores from the decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = ["CPUExecutionProvider"]
        if (
            device.type == "cuda"
            and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        ):
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
        self._session = onnxruntime.InferenceSession(str(path), options, providers=providers)
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise ConfigError(
                f"the model has {len(inputs)} inputs; export it with the frames alone"
            )
        self._input = inputs[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.shape = tuple(side if isinstance(side, int) else None for side in inputs[0].shape)
        self.dtype = getattr(torch, inputs[0].type.removeprefix("tensor(").removesuffix(")"))

    def run(self, batch: Tensor) -> Outputs:
        arrays = self._session.run(None, {self._input: batch.cpu().contiguous().numpy()})
        return {name: torch.from_numpy(a) for name, a in zip(self._outputs, arrays, strict=True)}


class TorchRuntime(Runtime):
    module: Callable[[Tensor], Any]

    def __init__(self, path: Path, device: torch.device) -> None:
        with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
            if path.suffix != ".pt2":
                self.module = torch.jit.load(path, map_location=device).eval()
                return
            program = torch.export.load(path)
        names = program.graph_signature.user_inputs
        if len(names) != 1:
            raise ConfigError(f"the model has {len(names)} inputs; export it with the frames alone")
        example = next(node for node in program.graph.nodes if node.name == names[0]).meta["val"]
        self.shape = tuple(side if isinstance(side, int) else None for side in example.shape)
        self.dtype = example.dtype
        if example.device != device:
            from torch.export.passes import move_to_device_pass

            program = move_to_device_pass(program, device)
        self.module = program.module()  # an exported module refuses .eval()

    def run(self, batch: Tensor) -> Outputs:
        with torch.inference_mode():
            return named(self.module(batch if batch.is_cuda else batch.contiguous()))


def load_runtime(folder: Path, threads: int, device: torch.device) -> Runtime:
    order = (ONNX, EXPORTED, SCRIPTED) if device.type == "cpu" else (EXPORTED, SCRIPTED, ONNX)
    path = next((folder / name for name in order if (folder / name).exists()), None)
    if path is None:
        raise ConfigError("the archive holds no model file; pack it again")
    return OnnxRuntime(path, threads, device) if path.name == ONNX else TorchRuntime(path, device)
