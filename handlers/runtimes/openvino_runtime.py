"""Running a model in OpenVINO, which can work in bf16 and int8 on a CPU."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ...wire.errors import ConfigError
from .base import Outputs, Runtime, check_one_input
from .onnx_runtime import OnnxRuntime


class OpenVinoRuntime(Runtime):
    """A model in OpenVINO. It is loaded only where `framelane tune` has chosen it.

    In fp32 and bf16 it reads the archive's ONNX file. Its own file holds the model in int8.
    """

    name, file = "openvino", "model.int8.xml"
    requires: ClassVar = {"openvino": "openvino"}
    precisions = ("fp32", "bf16", "int8")
    only_when_tuned = True

    def __init__(
        self, path: Path, device: torch.device, threads: int = 1, precision: str = "fp32"
    ) -> None:
        import openvino

        # With AVX-512 alone, OpenVINO accepts bf16 and emulates it, which is slower than fp32.
        if precision == "bf16" and (lack := self.lacks([precision])):
            raise ConfigError(lack)
        # Left to itself, OpenVINO would use bf16 wherever the processor has it.
        floats = openvino.Type.bf16 if precision == "bf16" else openvino.Type.f32
        settings = {
            "INFERENCE_PRECISION_HINT": floats,
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": 1,
            # Every worker would pin itself to the same first cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = _core().compile_model(str(path), "CPU", settings)
        if compiled.get_property("INFERENCE_PRECISION_HINT") != floats:  # it would say nothing
            raise ConfigError(f"OpenVINO does not run {precision} on this processor")
        check_one_input(len(compiled.inputs))
        port = compiled.input(0)
        self.shape = tuple(s.get_length() if s.is_static else None for s in port.partial_shape)
        self.dtype = getattr(torch, np.dtype(port.element_type.to_dtype()).name)
        self._outputs = [_name_in_onnx(output) for output in compiled.outputs]
        self._request = compiled.create_infer_request()

    def run(self, batch: Tensor) -> Outputs:
        found = self._request.infer([batch.contiguous().numpy()], share_inputs=True)
        return {name: torch.from_numpy(found[n]) for n, name in enumerate(self._outputs)}

    @classmethod
    def source(cls, precision: str) -> str:
        return cls.file if precision == "int8" else OnnxRuntime.file

    @classmethod
    def open(cls, folder: Path, threads: int, precision: str) -> Runtime:
        return cls(folder / cls.source(precision), torch.device("cpu"), threads, precision)

    @classmethod
    def features(cls) -> set[str]:
        listed = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        found = {name.lower() for name in listed} & {"bf16", "int8"}
        return found | {"vnni"} if _has_vnni() else found

    @classmethod
    def features_for(cls, precision: str) -> list[str]:
        # Without VNNI the sums of int8 products can overflow, so its answers would be others.
        if precision == "int8" and _has_vnni():
            return ["int8", "vnni"]
        return super().features_for(precision)

    @classmethod
    def calibrate(cls, folder: Path, batches: Sequence[Tensor]) -> None:
        # NNCF imports this, which then warns of a missing CUDA that nobody asked for.
        logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
        import nncf
        import openvino

        model = _core().read_model(folder / OnnxRuntime.file)
        has_attention = {"MVN", "Softmax"} <= {op.get_type_name() for op in model.get_ops()}
        nncf.set_log_level(logging.ERROR)
        with contextlib.redirect_stdout(io.StringIO()):  # its progress bars
            quantised = nncf.quantize(
                model,
                nncf.Dataset(batches, lambda batch: batch.contiguous().numpy()),
                subset_size=len(batches),
                preset=nncf.QuantizationPreset.MIXED,
                model_type=nncf.ModelType.TRANSFORMER if has_attention else None,
            )
        openvino.save_model(quantised, folder / cls.file, compress_to_fp16=False)


@functools.cache
def _core() -> Any:
    """OpenVINO's entry point, of which a process must keep just one.

    Each core installs a stack for signal handlers, and puts the earlier one back when it is freed.
    If two are freed out of order, that stack no longer exists, and the next signal is a crash.
    """
    import openvino

    return openvino.Core()


def _name_in_onnx(output: Any) -> str:
    """An output also has the names of the steps that were folded into it."""
    given = str(output.node.friendly_name).removesuffix("/sink_port_0")
    return given if given in output.names else str(output.any_name)


def _has_vnni() -> bool:
    # Older versions of torch have no public way to ask.
    if not hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu._is_vnni_supported())
    return any(has for name, has in torch.cpu.get_capabilities().items() if "vnni" in name)
