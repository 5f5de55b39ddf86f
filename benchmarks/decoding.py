"""The decoder beside TorchCodec, decord, OpenCV and PyAV. Every run starts from the bytes."""

from __future__ import annotations

import argparse
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import av
import cv2
import numpy as np
import torch
from timing import print_machine, print_table, take_turns, videos_in
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize

from framelane.media import decode, probe

import decord  # isort: skip  (it must load after torch)

SIZE = (224, 398)
FRAMES = 16


def with_torchcodec(data: bytes, indices: list[int] | None, threads: int, small: bool) -> object:
    decoder = VideoDecoder(
        data,
        seek_mode="exact",
        num_ffmpeg_threads=threads,
        dimension_order="NHWC",
        transforms=[Resize(SIZE)] if small else None,
    )
    return decoder[:] if indices is None else decoder.get_frames_at(indices).data


def with_decord(data: bytes, indices: list[int], threads: int) -> object:
    reader = decord.VideoReader(
        io.BytesIO(data), width=SIZE[1], height=SIZE[0], num_threads=threads
    )
    return reader.get_batch(indices).asnumpy()


def with_opencv(data: bytes, indices: list[int], threads: int) -> object:
    file = io.BytesIO(data)
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    frames = []
    for index in range(indices[-1] + 1):
        if capture.grab() and index in indices:
            small = cv2.resize(capture.retrieve()[1], SIZE[::-1])
            frames.append(cv2.cvtColor(small, cv2.COLOR_BGR2RGB))
    capture.release()
    return np.stack(frames)


def with_pyav(data: bytes, indices: list[int], threads: int) -> object:
    with av.open(io.BytesIO(data)) as container:
        stream = container.streams.best("video")
        stream.thread_type, stream.thread_count = "AUTO", threads
        frames = [
            frame.to_ndarray(width=SIZE[1], height=SIZE[0], format="rgb24", threads=1)
            for index, frame in enumerate(container.decode(stream))
            if index in indices
        ]
    return np.stack(frames)


def contenders(data: bytes, case: str, threads: int) -> dict[str, Callable[[], object]]:
    ours = partial(decode, data, threads=threads)
    if case.startswith("every"):
        small = case == "every"
        return {
            "Framelane": partial(ours, size=SIZE if small else None),
            "TorchCodec": partial(with_torchcodec, data, None, threads, small),
        }
    indices = decode(data, frames=FRAMES, size=SIZE).indices
    runs: dict[str, Callable[[], object]] = {
        "Framelane": partial(ours, frames=FRAMES, size=SIZE, keyframes=case == "keyframes"),
        "TorchCodec": partial(with_torchcodec, data, indices, threads, True),
    }
    if case == "sparse" and threads == 1:
        for name, peer in (("decord", with_decord), ("OpenCV", with_opencv), ("PyAV", with_pyav)):
            runs[name] = partial(peer, data, indices, threads)
    return runs


CASES = {
    "sparse": f"{FRAMES} frames at {SIZE[1]}x{SIZE[0]}",
    "keyframes": f"The keyframes nearest to {FRAMES} frames, against those exact frames",
    "every": f"Every frame at {SIZE[1]}x{SIZE[0]}",
    "every-full": "Every frame at full size",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    arguments = parser.parse_args()
    print_machine("av", "torchcodec", "decord", "opencv-python-headless")
    for case in arguments.cases:
        for threads in arguments.threads[:1] if case == "keyframes" else arguments.threads:
            torch.set_num_threads(threads)
            cv2.setNumThreads(threads)
            rows, ratios = [], []
            for path in videos_in(arguments.folder):
                facts = probe(path)
                if case == "every-full" and facts.frames * facts.width * facts.height * 3 > 2**32:
                    continue
                times = take_turns(contenders(path.read_bytes(), case, threads), arguments.rounds)
                ours = times.pop("Framelane")
                ratios.append([seconds / ours for seconds in times.values()])
                rows.append([path.name, f"{ours * 1e3:.0f}", *(f"{r:.2f}x" for r in ratios[-1])])
            means = (f"**{geometric_mean(column):.2f}x**" for column in zip(*ratios, strict=True))
            head = ["Video", "Framelane, ms", *(f"Against {name}" for name in times)]
            title = f"{CASES[case]}, threads={threads}"
            print_table(title, head, [*rows, ["Geometric mean", "", *means]])


if __name__ == "__main__":
    main()
