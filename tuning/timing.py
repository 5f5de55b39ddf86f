"""Timing candidates in turns, so that a machine's changing load falls on all of them alike."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor

from ..handlers.model.hooks import Model
from ..handlers.runtimes import Runtime
from .candidate import Candidate

# A challenger must be this many times as fast, beyond the noise, to be worth a change.
LEAST_GAIN = 1.03
_LEAST_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Workload:
    """What a model is timed on, with its padding or without.

    Attributes:
        rows: What `preprocess` gave for some inputs, stacked.
        chunk: The number of inputs that share a run, for a candidate that names none.
        exact: The model in fp32, which answers the close calls.
    """

    rows: Tensor
    chunk: int
    exact: Runtime


class Stopwatch:
    """Times a model's `inference` on the same inputs, whichever way it is run.

    Args:
        model: The loaded archive.
        workloads: What is timed, for each `stride` that the candidates have.
        threads: How many threads the runtimes were given.
    """

    def __init__(
        self, model: Model, workloads: Mapping[int | None, Workload], threads: int
    ) -> None:
        self._model, self._workloads = model, workloads
        # One thread's CPU time is the same on a busy machine. Several may wait for one another.
        self._clock = time.process_time if threads == 1 else time.perf_counter

    def take_turns(self, candidates: Sequence[Candidate], rounds: int) -> None:
        """Replace each candidate's times with those of `rounds` new rounds."""
        for candidate in candidates:
            candidate.times = []
            self._seconds(candidate.runtime, self._batches(candidate)[:1], 0)  # to warm it up
        for number in range(rounds):
            for candidate in islice(cycle(candidates), number, number + len(candidates)):
                seconds = self._seconds(candidate.runtime, self._batches(candidate))
                # Too few inputs are timed to hold the footage's share of close calls.
                if candidate.repeated:
                    work = self._workloads[candidate.tuning.stride]
                    again = self._seconds(work.exact, [work.rows[:1]])
                    seconds += candidate.repeated * again
                candidate.times.append(seconds)

    def _batches(self, candidate: Candidate) -> list[Tensor]:
        work = self._workloads[candidate.tuning.stride]
        return list(work.rows.split(candidate.tuning.chunk or work.chunk))

    def _seconds(
        self, runtime: Runtime | None, batches: list[Tensor], least: float = _LEAST_SECONDS
    ) -> float:
        """The time for one input. A quick model goes round until the clock can be trusted."""
        assert runtime
        self._model.runtime = runtime
        began, count = self._clock(), 0
        with torch.no_grad():
            while not count or self._clock() - began < least:
                for batch in batches:
                    self._model.inference(batch)
                    count += len(batch)
        return (self._clock() - began) / count


def speedup(times: Sequence[float], others: Sequence[float]) -> float:
    """How many times as fast `times` are as `others`, comparing each round with itself."""
    return statistics.median(other / own for own, other in zip(times, others, strict=True))


def is_clearly_faster(times: Sequence[float], others: Sequence[float]) -> bool:
    """Whether the gain is still worth having once twice its standard error is taken off."""
    gains = [math.log(other / own) for own, other in zip(times, others, strict=True)]
    noise = 2 * statistics.stdev(gains) / math.sqrt(len(gains))
    return min(statistics.mean(gains), statistics.median(gains)) - noise > math.log(LEAST_GAIN)
