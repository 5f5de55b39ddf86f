"""Keeping a server busy for a while, and counting what it answers."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import requests


@dataclass
class Contender:
    """`call` does one request of `frames` frames, and `callers` of them run at once."""

    call: Callable[[requests.Session], object]
    frames: int
    callers: int
    latencies: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)

    def run(self, seconds: float) -> None:
        def caller(_: int) -> list[float]:
            times = []
            with requests.Session() as session:
                while not times or time.perf_counter() < began + seconds:
                    sent = time.perf_counter()
                    reply = self.call(session)
                    if isinstance(reply, requests.Response):
                        reply.raise_for_status()
                    times.append(time.perf_counter() - sent)
            return times

        began = time.perf_counter()
        with ThreadPoolExecutor(self.callers) as pool:
            times = [each for done in pool.map(caller, range(self.callers)) for each in done]
        if seconds:
            self.latencies += times
            self.rates.append(len(times) * self.frames / (time.perf_counter() - began))

    @property
    def rate(self) -> float:
        return float(np.median(self.rates))
