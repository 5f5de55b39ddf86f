"""Choosing how close a classifier's call must be for it to be run again in fp32.

Counting the labels that a lower precision changed would not do. Footage of which the model is sure
shows none, and the next video may be full of them. So two things are taken from the calibration
frames that hold for other footage too: how far the lower precision moves one class against another,
and how closely classes lie together when none stands out.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

_RIVALS = 5


class Risk:
    """How often a lower precision would change the top label of footage that is hard to call.

    Args:
        exact: The logits of the calibration frames in fp32, as [frames, classes].
        fast: The same in the lower precision.
    """

    def __init__(self, exact: Tensor, fast: Tensor) -> None:
        best, classes = exact.double().topk(min(_RIVALS, exact.shape[1]))
        moved = (fast.gather(1, classes) - best)[:, :3]
        first, second = torch.triu_indices(moved.shape[1], moved.shape[1], 1)
        self._errors = (moved[:, first] - moved[:, second]).abs().flatten().nan_to_num(math.inf)
        # Among the best of many scores, the gap below the k-th is on average 1/k of the first gap.
        # The lower gaps therefore tell what the first would be if no class stood out.
        gaps = (-best.diff() * torch.arange(1, best.shape[1])).nanmean(0)
        self._usual_lead = max(min(float(gaps[0]), float(gaps[-3:].mean())), 1e-9)

    def repeated(self, margin: float) -> float:
        """The share of such frames that `margin` sends to fp32."""
        return 1 - math.exp(-margin / self._usual_lead)

    def changed(self, margin: float) -> float:
        """The share that lead by more than `margin`, and still only because of an error."""
        within_error = 1 - (-self._errors / self._usual_lead).exp()
        # Half of the errors favour the class that would have won anyway.
        return float((within_error - self.repeated(margin)).clamp(min=0).mean()) / 2

    def margin_for(self, agreement: float) -> float:
        """The least margin that keeps this share of top labels. It is 0 if none is needed."""
        margins = [0.0, *self._errors[self._errors.isfinite()].sort().values.tolist()]
        return next((m for m in margins if self.changed(m) <= 1 - agreement + 1e-9), margins[-1])
