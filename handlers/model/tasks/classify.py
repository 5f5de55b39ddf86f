"""The tasks that give labels: for single frames, and for clips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from ....wire import Options
from ....wire.errors import ConfigError
from ...runtimes import Outputs
from ..classes import chosen_classes
from ..families.comparing import same_scores
from ..sample import Sample
from .base import Fields, Task, class_rows, main_output, short_score, stack_views

_TOP_K = 5


class Classify(Task):
    """A model that gives one score for each class."""

    reads: ClassVar[tuple[str, ...]] = ("top_k", "threshold", "views", "classes")
    gives: ClassVar[tuple[str, ...]] = ("labels",)

    def check_options(self, options: Options) -> None:
        chosen_classes(options.classes, self.config.labels)

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        logits, labels, options = main_output(outputs).flatten(), self.config.labels, sample.options
        if labels and len(labels) != len(logits):
            raise ConfigError(
                f"the model gives {len(logits)} scores, but there are {len(labels)} labels; "
                "give one label for each class"
            )
        scores, chosen = self.activate(logits), chosen_classes(options.classes, labels, len(logits))
        if chosen:
            scores = scores[chosen]
        count = options.top_k or (
            len(scores) if chosen or options.threshold is not None else _TOP_K
        )
        scores, places = scores.topk(min(count, len(scores)))
        classes = [chosen[place] for place in places.tolist()] if chosen else places.tolist()
        return {
            "labels": [
                {"label": self.name_of(number), "score": short_score(score)}
                for score, number in zip(scores.tolist(), classes, strict=True)
                # NaN stays, to be reported.
                if options.threshold is None or not score < options.threshold
            ]
        }

    def average(self, views: Sequence[Outputs]) -> Outputs:
        """The output whose scores are the mean of the views' scores."""
        if self.config.activation == "none":
            return super().average(views)
        mean = self.activate(stack_views(views)).mean(0)
        return {"output": mean.log() if self.config.activation == "softmax" else mean.logit()}

    def same_answers(
        self, batch: Tensor, expected: Outputs, found: Outputs, tolerance: float
    ) -> bool:
        """The scores must agree too, since one huge logit would excuse errors in all the rest."""
        if not super().same_answers(batch, expected, found, tolerance):
            return False
        # An export's outputs have the original's order, but may have other names.
        renamed = dict(zip(expected, found.values(), strict=True))
        a, b = class_rows(expected, len(batch)), class_rows(renamed, len(batch))
        if a is None or b is None or self.config.activation == "none":
            return True
        scores = [self.activate(each).nan_to_num().cpu().numpy() for each in (a, b)]
        return bool(same_scores(scores[0], scores[1], 2 * tolerance).all())


class ClassifyClips(Classify):
    """A classifier that looks at several frames together, as one that knows actions does."""

    takes = ("clips",)
