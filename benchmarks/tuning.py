"""Models before and after `framelane tune`, on batches of 720p JPEGs, taking turns."""

from __future__ import annotations

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from frames import hd_jpegs, hd_video
from timing import print_machine, print_table, videos_in
from traffic import Contender

from framelane.analysis.agreement import Agreement
from framelane.client import Client
from framelane.media.threads import cores
from support.server import Server, framelane


def other_footage(folder: Path) -> Path:
    """A video to tune on, which is not the one whose frames are served if there is a choice."""
    served = hd_video(folder)
    return next((path for path in videos_in(folder) if path != served), served)


def tune_copy(
    archive: Path, store: Path, footage: Path, workers: int, least: float = 0.99
) -> dict[str, Any]:
    """Copy the archive into a new `store` and tune it there. Return what `tune --json` found."""
    store.mkdir()
    shutil.copy(archive, store)
    how = ("--store", store, "--workers", workers, "--agreement", least, "--json")
    done = framelane("tune", archive.stem, footage, *how)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def agreement(name: str, servers: list[Server], video: Path, frames: int) -> float:
    """How well two servers' answers agree on a video, by the measure that tuning uses."""
    replies, found = [], Agreement()
    for server in servers:
        with Client(server.url) as client:
            replies.append(client.predict(name, video, frames=frames).results)
    for pair in zip(*replies, strict=True):
        found.add(*pair)
    return found.value


def compare(archive: Path, scratch: Path, given: argparse.Namespace) -> list[object]:
    name, workers = archive.stem, cores()
    footage = given.tune_on or other_footage(given.folder)
    choice = tune_copy(archive, scratch / "store", footage, workers, given.agreement)
    # A slow model gets small requests, so that each turn holds several of them.
    batch = max(1, min(16, round(1000 / choice["milliseconds"])))
    body = b"".join(hd_jpegs(given.folder, batch))
    with (
        Server(archive.parent, scratch / "plain", [name], workers) as plain,
        Server(scratch / "store", scratch / "tuned", None, workers) as tuned,
    ):
        before, after = (
            Contender(lambda session, url=url: session.post(url, body), batch, 2 * workers)
            for url in (f"{server.url}/predictions/{name}" for server in (plain, tuned))
        )
        for turn, seconds in enumerate((0, *[given.seconds] * given.rounds)):  # the first warms up
            for contender in (before, after)[:: -1 if turn % 2 else 1]:
                contender.run(seconds)
        kept = agreement(name, [plain, tuned], given.check_on or hd_video(given.folder), 16 * batch)
    chosen = f"{choice['runtime']}, {choice['precision']}"
    rates = (f"{before.rate:.1f}", f"{after.rate:.1f}", f"{after.rate / before.rate:.2f}x")
    return [name, chosen, *rates, f"{kept:.3f} of {16 * batch} frames"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a 720p H.264 video")
    parser.add_argument("archives", type=Path, nargs="+")
    parser.add_argument("--tune-on", type=Path, help="else the first video that is not served")
    parser.add_argument("--check-on", type=Path, help="else the video that is served")
    parser.add_argument("--agreement", type=float, default=0.99, help="as for framelane tune")
    parser.add_argument("--seconds", type=float, default=10, help="of each turn")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print_machine("onnxruntime", "openvino", "torch")
    rows = []
    for archive in map(Path.resolve, given.archives):
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            rows.append(compare(archive, Path(scratch), given))
    head = ["Model", "Choice", "Untuned, frames/s", "Tuned, frames/s", "Gain", "Agreement"]
    print_table("Before and after tuning", head, rows)


if __name__ == "__main__":
    main()
