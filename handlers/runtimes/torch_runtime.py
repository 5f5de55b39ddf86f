"""Running a model in torch, from an exported program or from TorchScript."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from .base import Exportable, Outputs, Runtime, Way, check_one_input, named

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class TorchRuntime(Runtime):
    """A model that was saved with `torch.export`."""

    file = "model.pt2"
    suffixes: ClassVar[tuple[str, ...]] = (".pt2",)
    cpu_rank, gpu_rank = 20, 10
    module: Callable[[Tensor], Any]

    def __init__(self, path: Path, device: torch.device, threads: int = 1) -> None:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.load(path)
        names = program.graph_signature.user_inputs
        check_one_input(len(names))
        example = next(node for node in program.graph.nodes if node.name == names[0]).meta["val"]
        self.shape = tuple(side if isinstance(side, int) else None for side in example.shape)
        self.dtype = example.dtype
        drop_type_checks(program)
        if example.device != device:
            from torch.export.passes import move_to_device_pass

            program = move_to_device_pass(program, device)
        self.module = program.module()  # an exported module refuses .eval()

    def run(self, batch: Tensor) -> Outputs:
        return self.run_as_given(batch.contiguous())

    def run_as_given(self, batch: Tensor) -> Outputs:
        """Run a batch in whatever memory format it has."""
        with torch.inference_mode():
            return named(self.module(batch))

    @classmethod
    def ways_to_export(cls, model: Exportable, folder: Path) -> list[Way]:
        def write() -> None:
            assert model.module
            shapes = (dict.fromkeys(model.free_axes, torch.export.Dim.AUTO),)
            program = torch.export.export(model.module, (model.example,), dynamic_shapes=shapes)
            drop_unused(program)
            program.example_inputs = None  # they would be stored as a pickle
            torch.export.save(program, folder / cls.file)
            model.program = program

        failure = "torch.export fails, so TorchScript is tried"
        return [] if model.module is None else [(failure, write)]


class ScriptRuntime(TorchRuntime):
    """A model in TorchScript, which is the last resort for one that `torch.export` cannot take."""

    file, suffixes = "model.pt", (".pt", ".pth", ".ts", ".torchscript", ".jit")
    cpu_rank, gpu_rank = 30, 20

    def __init__(self, path: Path, device: torch.device, threads: int = 1) -> None:
        with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
            self.module = torch.jit.load(path, map_location=device).eval()
        if device.type != "cpu":
            move_constants(self.module, device)

    @classmethod
    def ways_to_export(cls, model: Exportable, folder: Path) -> list[Way]:
        module, path = model.module, str(folder / cls.file)
        if module is None or (folder / TorchRuntime.file).exists():
            return []
        # Scripting keeps branches that depend on the data. Tracing takes more kinds of code.
        return [
            ("Scripting fails", lambda: torch.jit.script(module).save(path)),
            (
                "Tracing fails",
                lambda: torch.jit.trace(module, model.example, strict=False).save(path),
            ),
        ]


def move_constants(module: Any, device: torch.device) -> None:
    """Point a traced model at `device`. Tracing wrote the CPU into calls such as `torch.zeros`."""
    for part in module.modules():
        for name in part._c._method_names():
            for node in part._c._get_method(name).graph.findAllNodes("prim::Constant"):
                if node.output().type().kind() == "DeviceObjType" and node.hasAttribute("value"):
                    node.s_("value", str(device))


def drop_type_checks(program: ExportedProgram) -> None:
    """Remove the assertion that each `.to` or `as_tensor` exports, which would forbid fp16."""
    check = torch.ops.aten._assert_tensor_metadata.default
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.find_nodes(op="call_function", target=check):
                module.graph.erase_node(node)
            module.recompile()


def drop_unused(program: ExportedProgram) -> None:
    """Remove the steps that lead to no output, and the weights that no step reads."""
    drop_type_checks(program)
    graph, specs = program.graph, program.graph_signature.input_specs
    graph.eliminate_dead_code()
    for spec, node in list(zip(specs, graph.find_nodes(op="placeholder"), strict=True)):
        if spec.kind in _WEIGHTS and spec.target and not node.users:
            graph.erase_node(node)
            specs.remove(spec)
            program.state_dict.pop(spec.target, None)
            program.constants.pop(spec.target, None)
    program.graph_module.recompile()
