"""The tasks that give labels: for single frames, and for clips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from ....wire.errors import ConfigError
from ...runtimes import Outputs
from ..sample import Sample
from .base import Fields, Task, main_output, short_score, stack_views

_TOP_K = 5


class Classify(Task):
    """A model that gives one score for each class."""

    reads: ClassVar[tuple[str, ...]] = ("top_k", "threshold", "views")
    gives: ClassVar[tuple[str, ...]] = ("labels",)

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        logits, labels, options = main_output(outputs).flatten(), self.config.labels, sample.options
        if labels and len(labels) != len(logits):
            raise ConfigError(
                f"the model gives {len(logits)} scores, but there are {len(labels)} labels; "
                "give one label for each class"
            )
        count = options.top_k or (_TOP_K if options.threshold is None else len(logits))
        scores, classes = self._scores(logits).topk(min(count, len(logits)))
        return {
            "labels": [
                {"label": self.name_of(number), "score": short_score(score)}
                for score, number in zip(scores.tolist(), classes.tolist(), strict=True)
                # NaN stays, to be reported.
                if options.threshold is None or not score < options.threshold
            ]
        }

    def average(self, views: Sequence[Outputs]) -> Outputs:
        """The output whose scores are the mean of the views' scores."""
        if self.config.activation == "none":
            return super().average(views)
        mean = self._scores(stack_views(views)).mean(0)
        return {"output": mean.log() if self.config.activation == "softmax" else mean.logit()}

    def _scores(self, logits: Tensor) -> Tensor:
        if self.config.activation == "none":
            return logits
        return logits.softmax(-1) if self.config.activation == "softmax" else logits.sigmoid()


class ClassifyClips(Classify):
    """A classifier that looks at several frames together, as one that knows actions does."""

    takes = ("clips",)
