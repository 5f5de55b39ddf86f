"""Attributes in a stream, where an object's events wait for its answers and the frames do not."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...analysis.attributes import STORED_FIELD
from ...analysis.objects import Describer
from ...analysis.tracking.track import Record, TrackState
from ...analysis.views import MOST_VIEWS, View
from ...wire import Notice, Result
from ..flow.lane import Lane
from .models import SecondModel
from .questions import AnswerCounts, ObjectQuestions, applies

# A camera's event goes without an attribute that has not come after this many seconds.
LIVE_SECONDS = 15.0


class Attributes(Describer):
    """A stage that asks about each object when it has gone, or when an event cannot wait for that.

    In the second case one crop is saved for the end, since the best view may be still to come.

    Args:
        models: The second models. With none, it has nothing to wait for and nothing to add.
        lane: The source's lane.
    """

    def __init__(self, models: Sequence[SecondModel], lane: Lane) -> None:
        self.models, self._lane = models, lane
        self._counts = AnswerCounts(models)
        self._objects = defaultdict[int | None, ObjectQuestions](ObjectQuestions)
        self._earlier: dict[str, Record] = {}
        self._final: dict[str, Record] = {}
        self._size = (1, 1)

    def start(self, size: tuple[int, int]) -> None:
        self._size = size

    def see(self, result: Result, views: Mapping[int, View]) -> None:
        if result.pixels is not None:
            for number, view in views.items():
                self._objects[number].see(view, result.pixels, self._size)

    def is_ready(self, track: TrackState, is_due: bool) -> bool:
        questions, label = self._objects[track.id], track.label
        models = [model for model in self.models if applies(model, label)]
        seconds = LIVE_SECONDS if self._lane.live else math.inf
        if track.has_ended:
            questions.ask(models, label, seconds)
        elif is_due and not questions.asked:
            questions.ask(models, label, seconds, MOST_VIEWS - 1)
        elif models and not questions.asked:
            return False
        if not questions.is_over:
            return False
        if track.has_ended:
            known = self._earlier.pop(str(track.id), {})
            track.attributes = self._counts.close(self._objects.pop(track.id), label, known)
            if track.attributes != known:
                self._final[str(track.id)] = track.attributes
        else:
            answers = {model.name: questions.answer(model) for model in models}
            track.attributes = {name: a for name, a in answers.items() if isinstance(a, dict)}
        return True

    def remember(self, stored: Result) -> None:
        """Take the attributes in a result of an earlier run, whose frames are not read again."""
        self._earlier |= stored.extra.get(STORED_FIELD, {})

    def take_final(self) -> dict[str, Any]:
        """The field for the next result, if any attributes have become final since the last."""
        final, self._final = self._final, {}
        return {STORED_FIELD: final} if final else {}

    @property
    def has_answers(self) -> bool:
        """Whether nothing more is awaited for some object."""
        return any(questions.is_over for questions in self._objects.values())

    @property
    def has_objects(self) -> bool:
        """Whether some object's attributes are not final yet."""
        return bool(self._objects)

    def settle(self, is_patient: bool) -> None:
        """Wait for the answers that are on their way, or else give them up."""
        for questions in list(self._objects.values()):
            questions.wait() if is_patient else questions.give_up()

    def summary(self) -> dict[str, Any]:
        return self._counts.summary()

    def warnings(self) -> list[Notice]:
        return self._counts.warnings()
