"""Choosing how close a call must be for it to be run again in fp32.

Counting the labels that a lower precision changed would not do. Footage of which the model is sure
shows none, and the next video may be full of them. So two things are taken from the calibration
frames that hold for other footage too: how far the lower precision moves one class against another,
and how closely classes lie together when none stands out. For a detector it is how far the
scores move of the objects that it is unsure of.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..analysis.agreement import pair_boxes
from ..handlers.model.close_calls import HOVER
from ..wire import Result
from .answers import FAINT

_RIVALS = 5
# A box that scores more than this hardly moves, and so tells nothing of those at the threshold.
_SURE = 0.8
# In hard footage a quarter of the boxes lie near the threshold, and two in five large moves cross
# it. Each is a box that one run of two lacks. So F1 falls by this much of the share of large moves.
_HARM = 0.05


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


def box_margins(exact: Sequence[Result], fast: Sequence[Result], agreement: float) -> list[float]:
    """The margins to try for a detector, narrowest first. The first is 0 if none seems needed.

    Args:
        exact: Its results for the calibration frames in fp32.
        fast: The same in the lower precision.
        agreement: The least agreement that will do.
    """
    moves = []
    for pair in zip(exact, fast, strict=True):
        a, b = ([*(each.boxes or ()), *each.extra.get(FAINT, ())] for each in pair)
        scores = [(a[i].score, b[j].score) for i, j in pair_boxes(a, b, any_label=True)]
        moves += [max(both) - min(both) for both in scores if min(both) < _SURE]
    covered, least = 1 - (1 - agreement) / _HARM, 0.0
    if covered > 0:
        least = max(float(np.quantile(moves or [HOVER / 2], covered)), 1e-3)
    wider = [round(factor * HOVER, 3) for factor in (1, 1.5, 2.5) if factor * HOVER > least]
    return [round(least, 3), *wider]
