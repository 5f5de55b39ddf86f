"""Fitting workers to the machine's GPUs. Nothing here imports torch."""

from __future__ import annotations

import itertools
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def count_gpus() -> int:
    """How many GPUs a worker will see."""
    try:
        listed = subprocess.run(
            ["nvidia-smi", "--list-gpus"], capture_output=True, text=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return 0
    present = sum(line.startswith("GPU ") for line in listed.stdout.splitlines())
    return min(present, len(_visible())) if _VISIBLE in os.environ else present


def spread_over(gpus: int, workers: int) -> int:
    """A number near `workers` that leaves no GPU idle, and gives each the same number."""
    return gpus * max(1, workers // gpus) if gpus else workers


def fitting_share(share: float) -> float:
    """The largest share of a GPU, up to `share`, of which a whole number fill one.

    Ray places a replica on a single GPU, so what is left over on each cannot be put together.
    """
    return math.floor(1e4 / math.ceil(1 / share - 1e-9)) / 1e4 if share else 0


def python_for_torchserve(folder: Path) -> tuple[str, dict[str, str]]:
    """The program that TorchServe is to start workers with, and variables for its JVM.

    The JVM dies if CUDA_VISIBLE_DEVICES holds anything but numbers, and container runtimes put
    UUIDs there. It only counts them, so it is given numbers, and a script in `folder` gives the
    workers the real value back.
    """
    given, devices = os.environ.get(_VISIBLE, ""), _visible()
    if given == ",".join(devices) and all(device.isdecimal() for device in devices):
        return sys.executable, {}
    script = folder / "python"
    python = shlex.quote(sys.executable)
    script.write_text(f'#!/bin/sh\nexport {_VISIBLE}={shlex.quote(given)}\nexec {python} "$@"\n')
    script.chmod(0o700)
    return str(script), {_VISIBLE: ",".join(map(str, range(len(devices))))}


def _visible() -> list[str]:
    """As CUDA reads the variable: up to the first entry that names no device, such as -1."""
    entries = (entry.strip() for entry in os.environ.get(_VISIBLE, "").split(","))
    return list(itertools.takewhile(lambda e: e.isdecimal() or e[:4] in ("GPU-", "MIG-"), entries))
