"""A bounded soak on loopback: bad requests, killed workers, a flood, and a long upload."""

from __future__ import annotations

import argparse
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from flood import flood
from timing import print_table

from framelane.client import Client, ServerError
from framelane.wire import FrameBatch, InputError
from support.models import pack_small
from support.pictures import NAMES, encode, plain
from support.server import Server
from support.videos import encode_video

WORKER_MARKS = ("model_service_worker", "ray::ServeReplica")
SIZE = (360, 640)
JPEGS = [encode(plain(channel, size=SIZE)) for channel in range(3)]
VIDEOS = [
    encode_video([plain(first + n // 10, size=SIZE) for n in range(30)]) for first in range(3)
]
BAD = {
    b"junk": "unsupported",
    JPEGS[0][:-300]: "damaged",
    VIDEOS[0][:500]: "damaged",
    b"[": "bad_request",
}


def workers(server: Server) -> list[psutil.Process]:
    found = []
    for process in server.family():
        with suppress(psutil.Error):  # it has just ended
            if any(mark in " ".join(process.cmdline()) for mark in WORKER_MARKS):
                found.append(process)
    return found


def ask(client: Client, number: int) -> str:
    """The outcome of one request, whose right answer follows from its number."""
    try:
        if number % 5 == 0:
            body, code = list(BAD.items())[number // 5 % len(BAD)]
            try:
                client.predict("colours", body)
            except InputError as error:
                return "refused rightly" if error.code == code else "wrong"
            return "wrong"
        steps = range(number, number + 3)
        batch = FrameBatch(frames=[JPEGS[step % 3] for step in steps], indices=list(steps))
        body, indices = (VIDEOS[number % 3], [0, 10, 20]) if number % 2 else (batch, list(steps))
        found = [(r.index, r.labels[0].label) for r in client.predict("colours", body).results]
        right = found == list(zip(indices, (NAMES[step % 3] for step in steps), strict=True))
        return "answered rightly" if right else "wrong"
    except ServerError as error:
        return f"lost: {error.code}"


def soak(server: Server, count: int, kill_every: float) -> bool:
    done, kills = threading.Event(), []

    def killer() -> None:
        while not done.wait(kill_every):
            if len(alive := workers(server)) > 1:  # the oldest is spared, to show any leak
                kills.append(max(alive, key=psutil.Process.create_time))
                kills[-1].kill()

    def memory() -> float:
        """The largest worker, which is the one that has lived longest."""
        return max(worker.memory_info().rss for worker in workers(server)) / 1e6

    with Client(server.url, timeout=60) as client, ThreadPoolExecutor(32) as pool:
        outcomes = Counter(pool.map(lambda number: ask(client, number), range(1000)))
        warm, began = memory(), time.monotonic()
        threading.Thread(target=killer, daemon=True).start()
        outcomes += Counter(pool.map(lambda number: ask(client, number), range(1000, count)))
        done.set()
    rows = [*sorted(outcomes.items()), ("workers killed", len(kills))]
    rows += [("seconds after warm-up", round(time.monotonic() - began))]
    rows += [("worker memory, MB", f"{warm:.0f} after warm-up, {memory():.0f} at the end")]
    print_table(f"{count} requests from 32 callers", ["Outcome", "Count"], rows)
    return outcomes.keys() == {"answered rightly", "refused rightly"} and memory() < 1.1 * warm


def long_uploads(server: Server, count: int = 4) -> None:
    """How long a live source goes unanswered while slow videos come in, one after another."""
    stop, frame = threading.Event(), plain(0, size=SIZE)
    noise = np.random.default_rng(0).integers(0, 256, (8, 1080, 1920, 3), np.uint8) // 8
    video = encode_video([noise[n % 8] for n in range(400)], preset="ultrafast", crf="23")

    def camera() -> Iterator[np.ndarray]:
        while not stop.wait(0.04):
            yield frame

    def upload() -> float:
        try:
            time.sleep(2)
            began = time.monotonic()
            for _ in range(count):
                client.predict("colours", video, every=1, top_k=1)
            return (time.monotonic() - began) / count
        finally:
            stop.set()

    with Client(server.url) as client, ThreadPoolExecutor(1) as pool:
        seconds = pool.submit(upload)
        arrivals = [time.monotonic() for _ in client.stream("colours", camera(), live=True)]
    rows = [[count, f"{seconds.result():.1f}", len(arrivals), f"{np.diff(arrivals).max():.2f}"]]
    head = ["Uploads", "Each took, s", "Live answers", "Longest wait between them, s"]
    print_table("A live source beside long uploads", head, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--kill-every", type=float, default=8, help="seconds")
    parser.add_argument("--memory", help="as for framelane serve")
    parser.add_argument("--engine", default="torchserve", help="as for framelane serve")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pack_small("colours", folder)
        flags = ["--engine", arguments.engine]
        flags += ["--memory", arguments.memory] if arguments.memory else []
        with Server(folder, folder, workers=2, flags=flags) as server:
            held = not arguments.requests or soak(server, arguments.requests, arguments.kill_every)
            if arguments.requests:
                long_uploads(server)
            sys.exit(not (flood(server) and held))


if __name__ == "__main__":
    main()
