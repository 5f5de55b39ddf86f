"""Whether two runs of a model gave the same tensors, whatever those mean."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from .base import Outputs

# Whether two outputs for one batch are the same answer, to within a tolerance.
Comparison = Callable[[Tensor, Outputs, Outputs, float], bool]


def same_tensors(batch: Tensor, expected: Outputs, found: Outputs, tolerance: float) -> bool:
    """The comparison for a model that has no task."""
    return agree(expected, found, tolerance)


def agree(expected: Outputs, found: Outputs, tolerance: float) -> bool:
    """Whether each float output is within `tolerance` of its range, and the others mostly equal."""

    def close(a: Tensor, b: Tensor) -> bool:
        if a.shape != b.shape or not a.numel():
            return a.shape == b.shape
        if not a.is_floating_point():
            return bool((a == b).float().mean() >= 1 - 2 * tolerance)
        a, b = a.float(), b.float()
        is_near = (a - b).abs() <= tolerance * _range_of(a) + 1e-6
        return bool((is_near | torch.isclose(a, b, 0, 0, equal_nan=True)).all())

    return len(expected) == len(found) and all(map(close, expected.values(), found.values()))


def _range_of(output: Tensor) -> Tensor:
    """The largest size in an output, or in each column of a batch of tables.

    A table's columns may have units of their own, such as pixels beside scores. They are taken to
    lie along its shorter side.
    """
    sizes = output.nan_to_num(0, 0, 0).abs()
    if output.ndim != 3:
        return sizes.max()
    rows = 1 if output.shape[1] >= output.shape[2] else 2
    return sizes.amax((0, rows), keepdim=True)
