"""One row of the table that `tune` prints."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field

from ..handlers.model.tuning import Tuning
from ..handlers.runtimes import Runtime


@dataclass(slots=True, eq=False)
class Candidate:
    """One way to run the model, and what has been found out about it so far.

    Attributes:
        tuning: Its settings.
        runtime: The model loaded in that way, without the second run of close calls. It is None
            if that could not be done.
        agreement: How far its answers agree with the untuned ones.
        repeated: The share of the judged frames that it ran again in fp32.
        most_repeated: The share that it would run again of footage that is hard to call.
        times: Its seconds for one input, in each of the last rounds.
        speedup: How many times as fast as the untuned model it was in those rounds.
        refusal: Why it cannot be chosen, whatever its speed.
    """

    tuning: Tuning
    runtime: Runtime | None = None
    agreement: float | None = None
    repeated: float = 0.0
    most_repeated: float = 0.0
    times: list[float] = field(default_factory=list)
    speedup: float | None = None
    refusal: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)
