"""The stage that finds the stretches in which one top label holds."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..wire.results import Event, Result
from .history import KEPT, History, stamp
from .stage import Stage, moment

# A label takes over once it has been on top for this many seconds more than it has not.
HOLD = 0.75
# A lone result, or a muddle in which no label holds, is flicker if it is shorter than this.
FLICKER = 1.5


class Top(NamedTuple):
    """One result's top label and the times that it covers. The label is None if it had none."""

    label: str | None
    score: float
    start: float
    end: float


@dataclass(slots=True)
class Stretch:
    """A label's time on top. `lead` is its seconds on top, less those in which it was not."""

    label: str | None
    start: float
    end: float
    lead: float = 0.0
    results: int = 0
    total_score: float = 0.0

    def add(self, top: Top) -> None:
        self.end = top.end
        self.results += 1
        self.total_score += top.score

    def entry(self) -> dict[str, Any]:
        """The stretch as the summary lists it."""
        times = {"start": stamp(self.start), "end": stamp(self.end)}
        return {"label": self.label, **times, "score": round(self.total_score / self.results, 4)}


class LabelSmoother:
    """The labels of one unbroken run of results: the one that holds, and its rivals.

    A result lasts until the next one starts, so each is judged when the next has come.
    """

    def __init__(self, first: Top) -> None:
        self.began = first.start
        self.waiting = first
        self.step = 0.0
        self.holder: Stretch | None = None
        self.rivals: dict[str | None, Stretch] = {}

    def add(self, top: Top) -> list[Stretch]:
        """Take the next result, and return the stretches that are now over."""
        last = self.waiting
        # Clips may overlap, and then each gets half of what they share.
        border = max((last.end + top.start) / 2, top.start, last.start)
        self.waiting, self.step = top._replace(start=border), border - last.start
        return self._judge(last._replace(end=border), self.step)

    def end(self) -> list[Stretch]:
        """Return the stretches that remain, as no more results will come."""
        last = self.waiting
        over = self._judge(last, self.step)
        if self.holder is None and last.end - self.began < FLICKER + self.step:
            # The run was too short for any label to prove itself, so the best one stands.
            self.holder = max(self.rivals.values(), key=lambda rival: rival.results)
            self.holder.start, self.holder.end = self.began, last.end
        if self.holder is None:
            return over
        if last.end - self.holder.end < FLICKER:
            self.holder.end = last.end
        return [*over, self.holder]

    def _judge(self, top: Top, seconds: float) -> list[Stretch]:
        for label, rival in list(self.rivals.items()):
            if label != top.label:
                rival.lead -= seconds
                if rival.lead <= 1e-9:
                    del self.rivals[label]
        holder = self.holder
        if holder and holder.label == top.label and top.start - holder.end < FLICKER:
            holder.add(top)
            return []
        rival = self.rivals.setdefault(top.label, Stretch(top.label, top.start, top.end))
        rival.add(top)
        rival.lead += seconds
        if rival.lead < (HOLD if rival.results > 1 else FLICKER):
            return []
        self.holder, self.rivals = rival, {}
        if holder is None:
            if rival.start - self.began < FLICKER:
                rival.start = self.began
            return []
        if rival.start - holder.end < FLICKER:
            holder.end = rival.start
        return [holder]


class Segments(Stage):
    """A stage that lists in the summary the stretches in which one top label holds.

    A brief change of label is flicker, and belongs to the stretch around it. A stretch's score is
    its label's mean over the results in which that label was on top.

    Args:
        keep: The summary lists this many of the latest finished segments, or all of them if None.
    """

    def __init__(self, *, keep: int | None = KEPT) -> None:
        self._history = History("segments", keep)
        self._smoother: LabelSmoother | None = None

    def update(self, result: Result) -> Result:
        if result.labels is not None and result.error is None:
            if self._smoother is None:
                self._smoother = LabelSmoother(_top(result))
            else:
                self._keep(self._smoother.add(_top(result)))
        return result

    def finish(self) -> list[Event]:
        if self._smoother is not None:
            self._keep(self._smoother.end())
        self._smoother = None
        return []

    def summary(self) -> dict[str, Any]:
        unfinished = copy.deepcopy(self._smoother).end() if self._smoother else []
        return self._history.summary(_labelled(unfinished))

    def _keep(self, stretches: list[Stretch]) -> None:
        for stretch in _labelled(stretches):
            self._history.add(stretch)


def _labelled(stretches: list[Stretch]) -> list[Stretch]:
    return [stretch for stretch in stretches if stretch.label is not None]


def _top(result: Result) -> Top:
    start = end = moment(result)
    if result.start is not None and result.end is not None:
        start, end = result.start, result.end
    elif result.indices and result.time is None:
        start, end = float(result.indices[0]), float(result.indices[-1])
    if not result.labels:
        return Top(None, 0.0, start, end)
    best = max(result.labels, key=lambda label: label.score)
    return Top(best.label, float(best.score), start, end)
