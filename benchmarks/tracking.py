"""The cost of tracking, and of lines and zones, on a drawn scene of moving boxes."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import numpy as np
from timing import print_machine, print_table, take_turns

from framelane.analysis import Chain, stages_for
from framelane.wire import Box, Options, Result

SIZE = (1080, 1920)
FPS = 25
LABELS = ("person", "car", "bicycle")
SETUPS: dict[str, dict[str, Any]] = {
    "Tracks": {"track": True},
    "Tracks, a line and a zone": {
        "lines": {"gate": (0, 0.5, 1, 0.5)},
        "zones": {"bay": (0.4, 0.1, 0.8, 0.1, 0.8, 0.9, 0.4, 0.9)},
    },
}


def scene(count: int, frames: int) -> list[Result]:
    """Boxes that jitter and cross each other. One that leaves comes in at the far side."""
    random = np.random.default_rng(0)
    frame = np.array(SIZE[::-1])
    origins = random.uniform(0, frame, (count, 2))
    speeds = random.normal(0, 80, (count, 2))
    sides = random.uniform(40, 140, (count, 2))
    results = []
    for index in range(frames):
        centres = (origins + speeds * index / FPS) % frame
        corners = np.hstack([centres - sides / 2, centres + sides / 2])
        corners += random.normal(0, 2, corners.shape)
        scores = random.uniform(0.4, 1, count).tolist()
        boxes = [
            Box(LABELS[place % len(LABELS)], scores[place], tuple(box))
            for place, box in enumerate(corners.tolist())
        ]
        results.append(Result(index=index, time=index / FPS, boxes=boxes))
    return results


def run(results: list[Result], options: dict[str, Any]) -> None:
    chain = Chain(stages_for(Options(**options)))
    chain.start(SIZE)
    for result in results:
        chain.update(result)
    chain.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, nargs="+", default=[5, 50, 500])
    parser.add_argument("--frames", type=int, default=250)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_machine("lap", "numpy")
    table = []
    for count in arguments.boxes:
        results = scene(count, arguments.frames)
        runs = {name: partial(run, results, options) for name, options in SETUPS.items()}
        times = take_turns(runs, arguments.rounds)
        table.append([count, *(f"{t / arguments.frames * 1e3:.2f}" for t in times.values())])
    print_table("Tracking, in ms a frame", ["Boxes a frame", *SETUPS], table)


if __name__ == "__main__":
    main()
