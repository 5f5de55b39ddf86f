"""Large uploads that all come at once, on loopback, with single frames asked beside them."""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from timing import print_table

from support.huge import padded
from support.models import pack_small
from support.pictures import encode, plain, tops
from support.server import Server
from support.videos import encode_video

# How many uploads, the megabytes of each, and how many of them must be answered.
FLOODS = ((8, 76, 8), (20, 120, 10))
SECONDS = 45
FRAME = encode(plain(1, size=(360, 640)))
HEAD = ["Uploads", "Answered", "Refused", "Other", "Slowest, s", "Frames", "Slowest frame, s"]


def ask(server: Server, body: bytes) -> tuple[str, float]:
    began = time.monotonic()
    try:
        reply = requests.post(f"{server.url}/predictions/colours", body, timeout=SECONDS)
        is_right = reply.ok and set(tops(reply.json())) == {"green"}
        outcome = "answered" if is_right else "refused" if reply.status_code == 507 else "other"
    except requests.RequestException:
        outcome = "other"
    return outcome, time.monotonic() - began


def flood(server: Server) -> bool:
    """Print what became of each flood, and say whether all went as they must."""
    video = encode_video([plain(1, size=(1080, 1920))] * 300, rate=30, preset="ultrafast")
    rows, held = [], True
    for count, megabytes, least in FLOODS:
        body, frames = padded(video, megabytes * 10**6), []
        with ThreadPoolExecutor(count) as pool:
            uploads = [pool.submit(ask, server, body) for _ in range(count)]
            while not all(upload.done() for upload in uploads):
                frames.append(ask(server, FRAME))
                time.sleep(0.1)
        outcomes = Counter(upload.result()[0] for upload in uploads)
        slowest = max(upload.result()[1] for upload in uploads)
        answered = sum(outcome == "answered" for outcome, _ in frames)
        rows.append(
            [
                f"{count} of {megabytes} MB",
                *(outcomes[outcome] for outcome in ("answered", "refused", "other")),
                f"{slowest:.1f}",
                f"{answered} of {len(frames)}",
                f"{max(seconds for _, seconds in frames):.2f}",
            ]
        )
        held &= outcomes["answered"] >= least and not outcomes["other"]
        held &= slowest < SECONDS and answered == len(frames)
    print_table("Uploads that come at once, with frames beside them", HEAD, rows)
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any flags go to framelane serve.")
    _, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        pack_small("colours", Path(name))
        with Server(name, name, workers=2, flags=flags) as server:
            sys.exit(not flood(server))


if __name__ == "__main__":
    main()
