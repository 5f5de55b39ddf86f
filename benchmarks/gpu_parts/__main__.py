"""Run one part of gpu.py: python -m gpu_parts PART TITLE DEVICE SCRATCH."""

from __future__ import annotations

import sys
from pathlib import Path

from . import in_process, served
from .bench import Bench, Missing

PARTS = {
    "machine": in_process.machine,
    "tests": in_process.tests,
    "resnet": in_process.resnet,
    "yolo": in_process.yolo,
    "serving": served.serving,
}

name, title, device, scratch = sys.argv[1:]
bench = Bench(device, Path(scratch))
with bench.attempt(title):
    import torch

    if not bench.is_dry and not torch.cuda.is_available():
        raise Missing("torch finds no GPU; --dry-run tries the rest on the CPU")
    PARTS[name](bench)
