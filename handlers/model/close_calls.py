"""Running a model in a lower precision, and in fp32 where that could change its answer."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ..config import ModelConfig
from ..runtimes import Outputs, Runtime
from .tasks.base import main_output
from .tasks.detect import Detect

# A box that comes or goes at the threshold, with its score moved by no more than this, only hovers
# there. It does the same from one frame to the next.
HOVER = 0.1

# Which inputs of a batch, given with its outputs, are close calls.
Test = Callable[[Tensor, Outputs], Tensor]


def logits_of(outputs: Outputs, probabilities: bool) -> Tensor:
    """A classifier's output as [inputs, classes], with `probabilities` turned back into logits."""
    scores = main_output(outputs).unsqueeze(-1).flatten(1)
    return scores.clamp(min=1e-30).log() if probabilities else scores


def close_labels(margin: float, probabilities: bool) -> Test:
    """The test for a classifier: its best class leads by less than `margin`, in logits."""

    def test(batch: Tensor, outputs: Outputs) -> Tensor:
        best, second = logits_of(outputs, probabilities).topk(2).values.T
        return torch.logical_not(best - second >= margin)  # so NaN is run again too

    return test


def close_boxes(margin: float, config: ModelConfig) -> Test:
    """The test for a detector whose scores may be off by `margin`.

    An object's label may change if it leads another by less than twice that. An object within
    `margin` of the threshold may come or go, which matters only where that is more than hovering.
    """
    task = Detect(config)
    threshold = task.threshold(config.defaults)
    reach = margin if margin > HOVER else 0

    def is_close(outputs: Outputs, size: tuple[int, int]) -> bool:
        try:
            scores, leads = task.leads(outputs, size, max(threshold - reach, threshold / 4))
        except ValueError:  # NaN
            return True
        return bool(((leads < 2 * margin) | (scores < threshold + reach)).any())

    def test(batch: Tensor, outputs: Outputs) -> Tensor:
        rows = ({name: each[n] for name, each in outputs.items()} for n in range(len(batch)))
        return torch.tensor([is_close(row, config.size_of(batch.shape)) for row in rows])

    return test


class CloseCalls(Runtime):
    """Two runtimes as one. The fast one answers, unless its answer is a close call.

    Args:
        fast: The model in bf16 or int8.
        exact: The model in fp32, which answers the close calls.
        test: Tells the close calls.

    Attributes:
        rows: How many inputs it has been given.
        repeated: How many of those were run again.
    """

    def __init__(self, fast: Runtime, exact: Runtime, test: Test) -> None:
        self._fast, self._exact, self._test = fast, exact, test
        self.shape, self.dtype = fast.shape, fast.dtype
        self.rows = self.repeated = 0

    def run(self, batch: Tensor) -> Outputs:
        outputs = self._fast(batch)
        is_close = self._test(batch, outputs)
        count = int(is_close.sum())
        self.rows += len(batch)
        self.repeated += count
        if count == len(batch):  # the two runs of one frame may give different numbers of boxes
            return self._exact(batch)
        if count:
            for name, rows in self._exact(batch[is_close]).items():
                outputs[name][is_close] = rows
        return outputs
