"""What the benchmarks share: taking turns, and printing tables."""

from __future__ import annotations

import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import psutil

from framelane.media.threads import cores
from framelane.server.telemetry import silence_here

# Every benchmark imports this module before its peers, some of which would report their use.
silence_here()

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".ts")


def videos_in(folder: Path) -> list[Path]:
    videos = sorted(path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
    if not videos:
        raise SystemExit(f"{folder} holds no video")
    return videos


def take_turns(runs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median seconds of each, after one warm-up. Who goes first changes with each round."""
    names = list(runs)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            began = time.perf_counter()
            runs[name]()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def cpu_seconds(pid: int) -> float:
    """The processor seconds so far of a process and all below it."""
    top, total = psutil.Process(pid), 0.0
    for process in (top, *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in chain([head, ["---"] * len(head)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_machine(*packages: str) -> None:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(":")[1] for line in lines if "model name" in line), platform.machine())
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    print(f"{cores()} cores of {name.strip()}; {versions}", flush=True)
