"""Running the usual script in a process of its own."""

from __future__ import annotations

import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# Takes a video, and then perhaps the frames a second to use and the most seconds to read. Gives the
# frames that were used, the seconds taken, and the processor seconds. Start-up is not counted.
Script = Callable[..., tuple[int, float, float]]


@contextmanager
def usual_script(
    model: Path, threshold: float, threads: int, peers: Path | None
) -> Iterator[Script]:
    """`peers` is the folder that holds its tracker."""
    script = Path(__file__).with_name("usual_script.py")
    command = [sys.executable, str(script), str(model), str(threshold), str(threads)]
    environment = os.environ | ({"PYTHONPATH": str(peers)} if peers else {})
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:

        def run(
            video: Path | str, fps: float = 0, most: float = math.inf
        ) -> tuple[int, float, float]:
            assert process.stdin
            assert process.stdout
            print(video, fps, most, sep="\t", file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise SystemExit("the usual script failed; see --help for what it needs")
            frames, seconds, spent = line.split()
            return int(frames), float(seconds), float(spent)

        yield run
