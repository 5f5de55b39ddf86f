"""Reading shards: one random frame from a 10 s video, and memory as the samples grow.

python benchmarks/shards.py [--rounds 3] [--samples 1000]
"""

from __future__ import annotations

import argparse
import io
import multiprocessing
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from timing import print_machine, print_table, take_turns

from framelane.media import ClipDataset, ClipStream

RATE, SECONDS, PICKS = 30, 10, 10
# Name, codec, container, (height, width), frames from one keyframe to the next.
VIDEOS = (
    ("MPEG-2 program stream", "mpeg2video", "mpeg", (360, 640), 12),
    ("MPEG-2 program stream", "mpeg2video", "mpeg", (720, 1280), 12),
    ("H.264 MP4", "libx264", "mp4", (360, 640), 30),
    ("H.264 MP4", "libx264", "mp4", (720, 1280), 30),
    ("H.264 MP4", "libx264", "mp4", (360, 640), 250),
)


def encode(codec: str, container: str, size: tuple[int, int], gop: int, count: int) -> bytes:
    """A textured scene that pans and turns, so that each frame costs the decoder something."""
    texture = np.random.default_rng(0).integers(0, 256, (size[0] // 12, size[1] // 12, 3), np.uint8)
    scene = cv2.resize(texture, size[::-1], interpolation=cv2.INTER_CUBIC)
    file = io.BytesIO()
    with av.open(file, "w", container) as target:
        quality = {"preset": "veryfast"} if codec == "libx264" else {"qmin": "5", "qmax": "5"}
        stream = target.add_stream(codec, RATE, {"g": str(gop), "bf": "2", **quality})
        stream.height, stream.width = size
        for n in range(count):
            turn = cv2.getRotationMatrix2D((n, size[0] / 2), n / 10, 1)
            pixels = cv2.warpAffine(scene, turn, size[::-1], borderMode=cv2.BORDER_REFLECT)
            target.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        target.mux(stream.encode())
    return file.getvalue()


def write_shard(path: Path, suffix: str, videos: Iterable[bytes]) -> Path:
    with tarfile.open(path, "w") as shard:
        for number, video in enumerate(videos):
            for name, data in ((f"video.{suffix}", video), ("cls", b"%d" % (number % 10))):
                entry = tarfile.TarInfo(f"{number:06}.{name}")
                entry.size = len(data)
                shard.addfile(entry, io.BytesIO(data))
    return path


def from_the_start(video: bytes, index: int) -> np.ndarray:
    """What a plain loader does. It is handed the bytes, and converts only the wanted frame."""
    with av.open(io.BytesIO(video)) as container:
        container.streams.video[0].thread_count = 1
        return next(islice(container.decode(video=0), index, None)).to_ndarray(format="rgb24")


def one_frame(folder: Path, rounds: int, video: tuple) -> list[object]:
    name, codec, container, size, gop = video
    data = encode(codec, container, size, gop, RATE * SECONDS)
    # A dataset keeps the videos that it read last, so each first read needs a video of its own.
    copies = PICKS * (rounds + 1)
    clips = ClipDataset(write_shard(folder / "one.tar", container, [data] * (1 + copies)))
    unread = iter(range(1, 1 + copies))
    # One from each tenth, so that the mean position is the middle whatever the seed.
    stretch = RATE * SECONDS // PICKS
    picks = np.arange(PICKS) * stretch + np.random.default_rng(0).integers(stretch, size=PICKS)
    for index in picks[::4]:
        if cv2.absdiff(clips.frame(0, index), from_the_start(data, index)).mean() > 2:
            raise SystemExit(f"{name}: frame {index} differs")
    seconds = take_turns(
        {
            "first": lambda: [clips.frame(next(unread), index) for index in picks],
            "again": lambda: [clips.frame(0, index) for index in picks],
            "plain": lambda: [from_the_start(data, index) for index in picks],
        },
        rounds,
    )
    ms = {way: seconds[way] * 1000 / PICKS for way in seconds}
    ours = [f"{ms[way]:.1f} ({ms['plain'] / ms[way]:.1f}x)" for way in ("first", "again")]
    return [name, f"{size[1]}x{size[0]}", gop, f"{ms['plain']:.1f}", *ours]


def peak_memory(shard: Path) -> tuple[int, float]:
    sys.modules["torch"] = None  # loading it would hide a small growth
    process, count, peak = psutil.Process(), 0, 0
    for _ in ClipStream(shard, frames=2, placement="random", shuffle=True, strict=True):
        count, peak = count + 1, max(peak, process.memory_info().rss)
    return count, peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=1000, help="and then ten times as many")
    given = parser.parse_args()
    print_machine("av", "numpy")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_table(
            f"One random frame from a {SECONDS} s video in a shard: ms on one thread",
            ["Video", "Size", "Keyframe every", "From the start", "First read", "Later reads"],
            [one_frame(folder, given.rounds, video) for video in VIDEOS],
        )
        small, rows = encode("libx264", "mp4", (96, 128), 8, 16), []
        for count in (given.samples, 10 * given.samples):
            shard = write_shard(folder / "many.tar", "mp4", [small] * count)
            # A new process for each, so that neither inherits the other's memory.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                read, peak = pool.apply(peak_memory, [shard])
            rows.append([read, f"{shard.stat().st_size / 2**20:.0f}", f"{peak:.1f}"])
        print_table("Memory of a shuffled ClipStream", ["Samples", "Shard, MiB", "Peak, MiB"], rows)


if __name__ == "__main__":
    main()
