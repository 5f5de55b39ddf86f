"""Many slow cameras beside a few fast ones, at the same frames a second in all.

A tiny model is served, so that the cost of the requests shows. Each camera is an iterable of
frames that runs by the clock, with its own phase. With --mjpeg they are MJPEG cameras on loopback,
played by another process.
"""

from __future__ import annotations

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
from timing import cpu_seconds, print_machine, print_table

from framelane.client import Client

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cameras import MjpegCamera
from support.server import Server

MODEL = "colours"
FLEETS = ((4, 80), (64, 5))  # cameras, and frames a second of each


def scene(height: int) -> np.ndarray:
    coarse = np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8)
    return cv2.resize(coarse, (height * 16 // 9, height), interpolation=cv2.INTER_CUBIC)


def camera(frame: np.ndarray, rate: float, seconds: float, phase: float) -> Iterator[np.ndarray]:
    began = time.monotonic() + phase / rate
    for number in range(round(rate * seconds)):
        time.sleep(max(0, began + number / rate - time.monotonic()))
        yield frame


def play(jpeg: bytes, rate: float, count: int, parent: Connection) -> None:
    with ExitStack() as stack:
        parent.send([stack.enter_context(MjpegCamera([jpeg], rate)).url for _ in range(count)])
        parent.recv()


@contextmanager
def mjpeg_cameras(frame: np.ndarray, rate: float, count: int) -> Iterator[list[str]]:
    ours, theirs = multiprocessing.Pipe()
    jpeg = cv2.imencode(".jpg", frame)[1].tobytes()
    context = multiprocessing.get_context("spawn")
    player = context.Process(target=play, args=(jpeg, rate, count, theirs), daemon=True)
    player.start()
    try:
        yield ours.recv()
    finally:
        player.terminate()
        player.join()


def measure(
    client: Client, pid: int, count: int, rate: int, given: argparse.Namespace
) -> list[float]:
    frame, phases = scene(given.height), random.Random(0)
    with ExitStack() as stack:
        settings: dict[str, Any] = {"mix_sources": not given.no_mix}
        if given.mjpeg:
            sources: list[Any] = stack.enter_context(mjpeg_cameras(frame, rate, count))
            settings["duration"] = given.seconds
        else:
            sources = [camera(frame, rate, given.seconds, phases.random()) for _ in range(count)]
        server, own = cpu_seconds(pid), time.process_time()
        with client.stream(MODEL, dict(enumerate(sources)), live=True, **settings) as stream:
            answered = sum(not result.error for result in stream)
        server, own = cpu_seconds(pid) - server, time.process_time() - own
    summary = stream.summary()
    worst = min(one["answered"] / max(one["captured"], 1) for one in summary["sources"].values())
    costs = [1000 * seconds / answered for seconds in (server, own)]
    shares = [100 * answered / summary["captured"], 100 * worst]
    return [summary["captured"], *shares, *summary["latency_ms"].values(), *costs]


def compare(url: str, pid: int, given: argparse.Namespace) -> None:
    runs: dict[tuple[int, int], list[list[float]]] = {fleet: [] for fleet in FLEETS}
    with Client(url) as client:
        # The first round warms the JVM up, and who goes first changes with each round.
        for turn in range(given.rounds + 1):
            for fleet in FLEETS[:: -1 if turn % 2 else 1]:
                runs[fleet].append(measure(client, pid, *fleet, given))
    middles = [[median(column) for column in zip(*runs[f][1:], strict=True)] for f in FLEETS]
    forms = ("{:.0f}", "{:.1f}%", "{:.1f}%", "{:.0f}", "{:.0f}", "{:.2f}", "{:.2f}")
    rows = [
        [f"{count} at {rate}/s", *map(str.format, forms, row), f"{row[-2] / middles[0][-2]:.2f}x"]
        for (count, rate), row in zip(FLEETS, middles, strict=True)
    ]
    head = ["Cameras", "Captured", "Answered", "Of the worst camera", "p50, ms", "p99, ms"]
    head += ["Server CPU a frame, ms", "Client CPU a frame, ms", "Server CPU"]
    kind = "MJPEG" if given.mjpeg else "arrays"
    title = f"{given.height}p {kind} for {given.seconds:g} s, the median of {given.rounds}"
    print_table(title, head, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--height", type=int, default=180, help="of the cameras' frames")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--mjpeg", action="store_true", help="play the cameras over HTTP")
    parser.add_argument("--no-mix", action="store_true", help="give each camera its own requests")
    parser.add_argument("--store", type=Path, help=f"a folder that has {MODEL}.mar already")
    given = parser.parse_args()
    print_machine("av", "requests", "torchserve")
    with tempfile.TemporaryDirectory(dir=given.store) as name:
        if given.store is None:
            from support.models import pack_small

            pack_small(MODEL, Path(name))
        with Server(given.store or name, Path(name, "server"), [MODEL], given.workers) as server:
            compare(server.url, server.process.pid, given)


if __name__ == "__main__":
    main()
