"""Running a model in ONNX Runtime, which is faster than torch on a CPU."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from .base import Exportable, Outputs, Runtime, Way, check_one_input
from .torch_runtime import TorchRuntime

log = logging.getLogger(__name__)


class OnnxRuntime(Runtime):
    """A model in an ONNX file."""

    name, file, suffixes = "onnxruntime", "model.onnx", (".onnx",)
    requires: ClassVar = {"onnxruntime": "onnxruntime"}
    cpu_rank, gpu_rank = 10, 30

    def __init__(self, path: Path, device: torch.device, threads: int = 1) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.log_severity_level = 4  # whatever fails is raised as well
        # A thread that spins while it waits for work takes a core from the decoder.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[Any] = ["CPUExecutionProvider"]
        if (
            device.type == "cuda"
            and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        ):
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
        elif device.type == "cuda":
            log.warning(
                "This ONNX model runs on the CPU, because onnxruntime has no CUDA provider; "
                "install onnxruntime-gpu in its place"
            )
        self._session = onnxruntime.InferenceSession(str(path), options, providers=providers)
        if len(providers) > 1 and "CUDAExecutionProvider" not in self._session.get_providers():
            log.warning(
                "This ONNX model runs on the CPU, because onnxruntime's CUDA provider does not "
                "load; install the CUDA and cuDNN that onnxruntime-gpu was built for"
            )
        inputs = self._session.get_inputs()
        check_one_input(len(inputs))
        self._input = inputs[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.shape = tuple(side if isinstance(side, int) else None for side in inputs[0].shape)
        self.dtype = getattr(torch, inputs[0].type.removeprefix("tensor(").removesuffix(")"))

    def run(self, batch: Tensor) -> Outputs:
        arrays = self._session.run(None, {self._input: batch.cpu().contiguous().numpy()})
        return {name: torch.from_numpy(a) for name, a in zip(self._outputs, arrays, strict=True)}

    @classmethod
    def ways_to_export(cls, model: Exportable, folder: Path) -> list[Way]:
        exported = folder / TorchRuntime.file

        def write() -> None:
            program = model.program or torch.export.load(exported)
            names = list(model.output_names)
            made = torch.onnx.export(program, (model.example,), output_names=names, verbose=False)
            assert made
            made.save(folder / cls.file)

        failure = "The model does not export to ONNX, so it will run in torch"
        return [(failure, write)] if exported.exists() else []

    @classmethod
    def store(cls, given: Path, folder: Path) -> None:
        import onnx

        cls.save(onnx.load(given), folder)  # this brings in weights that lie in a file beside it

    @classmethod
    def save(cls, model: Any, folder: Path) -> None:
        """Write an `onnx.ModelProto` into an archive's folder."""
        import onnx

        apart = model.ByteSize() > 2**30
        onnx.save(
            model, folder / cls.file, save_as_external_data=apart, location=f"{cls.file}.data"
        )
