"""One object's crops and the questions about them, and the count of answers for a whole source."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import wait
from typing import Any, NamedTuple

from ...analysis.attributes import pool
from ...analysis.tracking.track import Record
from ...analysis.views import MOST_VIEWS, View, keep_if_better
from ...media.geometry import cut_out
from ...media.images.decoding import fitted
from ...wire import Notice
from ...wire.batch import Pixels
from .models import Reply, SecondModel

MISSING = "attribute_missing"
_LONGEST_SIDE = 1024


class Question(NamedTuple):
    model: SecondModel
    views: list[View]
    reply: Reply
    deadline: float

    @property
    def is_over(self) -> bool:
        return self.reply.done() or self.model.is_stuck or time.monotonic() > self.deadline


class ObjectQuestions:
    """The best crops of one object, of which each model is shown at most three in all."""

    def __init__(self) -> None:
        self.views: list[View] = []
        self.asked: list[Question] = []
        self._crops: dict[View, Pixels] = {}

    def see(self, view: View, pixels: Pixels, size: tuple[int, int]) -> None:
        """Keep a view's crop if it is among the best. Its box is in a frame of this `size`."""
        if keep_if_better(self.views, view):
            crop = cut_out(pixels, view.box, (0, 0, size[1], size[0]))
            self._crops[view] = fitted(crop, _LONGEST_SIDE, _LONGEST_SIDE).copy()
            self._crops = {each: self._crops[each] for each in self.views}

    def ask(
        self, models: Sequence[SecondModel], label: str, seconds: float, most: int = MOST_VIEWS
    ) -> None:
        """Show each model the best crops that it has not had, until it has had `most`."""
        for model in models:
            had = [view for each in self.asked if each.model is model for view in each.views]
            views = [view for view in self.views if view not in had][: most - len(had)]
            if views and applies(model, label):
                reply = model.ask([self._crops[view] for view in views])
                self.asked.append(Question(model, views, reply, time.monotonic() + seconds))

    @property
    def is_over(self) -> bool:
        return all(question.is_over for question in self.asked)

    def wait(self) -> None:
        for question in self.asked:
            while not question.is_over:
                wait([question.reply], timeout=0.1)

    def give_up(self) -> None:
        """Wait for nothing that has not come yet."""
        self.asked = [question._replace(deadline=-math.inf) for question in self.asked]

    def answer(self, model: SecondModel) -> Record | str:
        """What a model has said of the object, or why there is nothing."""
        answers, reason = [], "no frame of the object could be read"
        for _, views, reply, _ in (each for each in self.asked if each.model is model):
            if reply.cancel() or not reply.done():
                reason = "it did not answer in time"
            elif error := reply.exception():
                reason = str(error)
            else:
                pairs = list(zip(views, reply.result(), strict=False))
                answers += [(view.weight, result) for view, result in pairs if not result.error]
                errors = (result.error.message for _, result in pairs if result.error)
                reason = next(errors, "it gave no label")
        try:
            return pool(answers, model.attribute) or reason
        except (TypeError, ValueError) as error:  # a custom handler's fields may be anything
            return f"its answer cannot be used ({error})"


class AnswerCounts:
    """How many objects of one source got each attribute."""

    def __init__(self, models: Sequence[SecondModel]) -> None:
        self._models = models
        self._counts = {model.name: Counter(answered=0, missing=0, crops=0) for model in models}
        self._warnings: dict[str, Notice] = {}

    def close(self, questions: ObjectQuestions, label: str, known: Record) -> Record:
        """Count an object that has gone, and give its attributes. An earlier run had `known`."""
        attributes = {}
        for model in (model for model in self._models if applies(model, label)):
            answer, counts = (
                known.get(model.name) or questions.answer(model),
                self._counts[model.name],
            )
            counts["crops"] += sum(len(q.views) for q in questions.asked if q.model is model)
            counts["missing" if isinstance(answer, str) else "answered"] += 1
            if isinstance(answer, str):
                message = f"{model.attribute.model} gave some objects no {model.name}: {answer}"
                self._warnings[model.name] = Notice(MISSING, message)
            else:
                attributes[model.name] = answer
        return attributes

    def summary(self) -> dict[str, Any]:
        return {"attributes": {name: dict(counts) for name, counts in self._counts.items()}}

    def warnings(self) -> list[Notice]:
        return list(self._warnings.values())


def applies(model: SecondModel, label: str) -> bool:
    return not model.attribute.of or label in model.attribute.of
