"""Taking out of an exported program what serving has no use for."""

from __future__ import annotations

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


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
