"""Running a classifier in a lower precision, and in fp32 where that could change its top label."""

from __future__ import annotations

from torch import Tensor

from ..runtimes import Outputs, Runtime
from .tasks.base import main_output


def logits_of(outputs: Outputs, probabilities: bool) -> Tensor:
    """A classifier's output as [inputs, classes], with `probabilities` turned back into logits."""
    scores = main_output(outputs).unsqueeze(-1).flatten(1)
    return scores.clamp(min=1e-30).log() if probabilities else scores


class CloseCalls(Runtime):
    """Two runtimes as one. The fast one answers, unless its best class leads by too little.

    Args:
        fast: The model in bf16 or int8.
        exact: The model in fp32, which answers the close calls.
        margin: The least lead that is trusted, in logits.
        probabilities: Whether the model gives probabilities, and not logits.

    Attributes:
        rows: How many inputs it has been given.
        repeated: How many of those were run again.
    """

    def __init__(self, fast: Runtime, exact: Runtime, margin: float, probabilities: bool) -> None:
        self._fast, self._exact = fast, exact
        self._margin, self._probabilities = margin, probabilities
        self.shape, self.dtype = fast.shape, fast.dtype
        self.rows = self.repeated = 0

    def run(self, batch: Tensor) -> Outputs:
        outputs = self._fast(batch)
        best, second = logits_of(outputs, self._probabilities).topk(2).values.T
        is_close = ~(best - second >= self._margin)  # so NaN is run again too
        count = int(is_close.sum())
        self.rows += len(batch)
        self.repeated += count
        if count:
            for name, rows in self._exact(batch[is_close]).items():
                outputs[name][is_close] = rows
        return outputs
