"""What decoding costs in memory: long videos, huge frames, and many decodes. Linux only.

python benchmarks/memory.py
"""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import psutil
from timing import print_machine, print_table

from framelane.media import decode, iter_frames
from framelane.wire import InputError

TESTS = Path(__file__).parents[1] / "tests"


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1000


def one_decode(path: Path, options: dict[str, int]) -> tuple[str, float, float]:
    """The outcome, the seconds, and the peak above what the process held before."""
    Path("/proc/self/clear_refs").write_text("5")
    before, began = megabytes("VmHWM"), time.perf_counter()
    try:
        outcome = f"{len(decode(path, **options).frames)} frames"
    except InputError as error:
        outcome = error.code
    return outcome, time.perf_counter() - began, megabytes("VmHWM") - before


def in_a_new_process(path: Path, **options: int) -> tuple[str, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(one_decode, path, options).result()


def ffmpeg(arguments: str, folder: Path) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *arguments.split()], cwd=folder, check=True)


def long_videos(folder: Path) -> None:
    source = "-f lavfi -i testsrc2=s=1920x1080:r=30:d=2"
    ffmpeg(f"{source} -preset veryfast -b:v 4M -pix_fmt yuv420p gop.mp4", folder)
    rows = []
    for suffix in ("mp4", "mkv", "ts"):
        paths = [folder / f"{minutes}.{suffix}" for minutes in (1, 10)]
        for path in paths:
            ffmpeg(f"-stream_loop {30 * int(path.stem) - 1} -i gop.mp4 -c copy {path.name}", folder)
        for threads in (1, 2):
            short, long = (in_a_new_process(path, frames=8, threads=threads)[2] for path in paths)
            rows.append([suffix, threads, f"{short:.0f}", f"{long:.0f}", f"{long - short:+.0f}"])
        for path in paths:
            path.unlink()
    head = ["File", "Threads", "One minute", "Ten minutes", "Difference"]
    print_table("Peak MB for eight frames of 1080p H.264", head, rows)


def huge_frames(folder: Path) -> None:
    sys.path.insert(0, str(TESTS))
    from support.huge import huge_files

    rows = []
    for name, data in huge_files().items():
        (folder / "huge").write_bytes(data)
        outcome, seconds, peak = in_a_new_process(folder / "huge")
        rows.append([name, outcome, f"{seconds:.3f}", f"{peak:.0f}"])
    print_table("A 16000x16000 frame", ["File", "Outcome", "Seconds", "Peak MB"], rows)


def many_decodes() -> None:
    """Whole, cut and abandoned decodes of the awkward files, from bytes and from paths."""
    paths = sorted((TESTS / "awkward").iterdir())
    sources = [*paths, *(path.read_bytes()[: path.stat().st_size * 2 // 3] for path in paths)]
    rows, failed = [], 0
    for count, source in enumerate(islice(cycle(sources), 2500), 1):
        try:
            if count % 5 == 0 and isinstance(source, Path) and source.suffix == ".mp4":
                next(iter_frames(source, threads=2))
            else:
                decode(source, frames=4, threads=1 + count % 3)
        except InputError:
            failed += 1
        if count % 500 == 0:
            threads, descriptors = len(os.listdir("/proc/self/task")), psutil.Process().num_fds()
            rows.append([count, failed, threads, descriptors, f"{megabytes('VmRSS'):.1f}"])
    head = ["Decodes", "Failures", "Threads", "Descriptors", "Resident MB"]
    print_table("Many decodes in one process", head, rows)


if __name__ == "__main__":
    print_machine("av")
    with tempfile.TemporaryDirectory() as name:
        long_videos(Path(name))
        huge_frames(Path(name))
    with warnings.catch_warnings(action="ignore"):
        many_decodes()
