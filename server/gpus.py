"""Fitting workers to the machine's GPUs."""

from __future__ import annotations

import itertools
import math
import os
import subprocess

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


def device_of(handler: object) -> str | None:
    """The kind of device on which a loaded handler runs its model, if it says.

    ONNX Runtime falls back to the CPU by itself, whatever device its worker was given.
    """
    session = getattr(getattr(handler, "runtime", None), "_session", None)
    if hasattr(session, "get_providers") and session:
        return "cuda" if "CUDAExecutionProvider" in session.get_providers() else "cpu"
    device = getattr(handler, "device", None)
    return str(device).partition(":")[0] if device else None


def visible_devices() -> tuple[dict[str, str], dict[str, str]]:
    """The variables for TorchServe's JVM, and those that its workers must get back.

    The JVM dies if CUDA_VISIBLE_DEVICES holds anything but numbers, and container runtimes put
    UUIDs there. It only counts them, so it is given numbers.
    """
    given, devices = os.environ.get(_VISIBLE, ""), _visible()
    if given == ",".join(devices) and all(device.isdecimal() for device in devices):
        return {}, {}
    return {_VISIBLE: ",".join(map(str, range(len(devices))))}, {_VISIBLE: given}


def _visible() -> list[str]:
    """As CUDA reads the variable: up to the first entry that names no device, such as -1."""
    entries = (entry.strip() for entry in os.environ.get(_VISIBLE, "").split(","))
    return list(itertools.takewhile(lambda e: e.isdecimal() or e[:4] in ("GPU-", "MIG-"), entries))
