"""Many RTSP cameras on loopback under `framelane watch`, while it, its server and its broker die.

It passes if memory stays flat and every stored event reaches the file, the webhook and the broker.
`watch` is killed early on, so that one process lives long enough for its memory to be judged.
"""

from __future__ import annotations

import argparse
import json
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from timing import print_machine, print_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cameras import RtspCamera, wait_for
from support.models import pack_small
from support.pictures import spot
from support.receivers import Broker, Hook
from support.server import Server
from support.videos import encode_video
from support.watching import Run, event_ids

# The last quarter's memory may be this share above the second quarter's.
MOST_GROWTH = 0.05
# What happens, by the share of the run that has passed.
FAULTS = {0.06: "watch", 0.1: "broker", 0.12: "watch", 0.2: "server", 0.5: "broker", 0.6: "server"}
BROKER_AWAY = 0.05


def scene(height: int) -> bytes:
    """Ten seconds, in four of which a box goes down across the middle."""
    size, side = (height, height * 16 // 9), height // 4
    tops = [step * (height - side) // 40 for step in range(40)]
    frames = [spot((height, top, height + side, top + side), size=size) for top in tops]
    frames += [spot((0, 0, 0, 0), size=size)] * 60
    return encode_video(frames, g=20, preset="veryfast")


def soak(folder: Path, cameras: int, minutes: float, height: int, fps: float) -> bool:
    (folder / "scene.mp4").write_bytes(scene(height))
    pack_small("bright_box", folder)
    with ExitStack() as stack:
        server, broker, hook = Server(folder, folder), Broker(folder), Hook()
        camera = RtspCamera(folder / "scene.mp4", folder)
        for part in (server, broker, hook, camera):
            stack.enter_context(part)
        own = {"source": camera.url, "lines": {"gate": "0,0.5,1,0.5"}, "clips": True}
        own["zones"] = {"all": "0,0,1,0,1,1,0,1"}
        settings = {"server": server.url, "model": "bright_box", "fps": fps, "file": "events.jsonl"}
        settings |= {"webhook": hook.url, "mqtt": broker.url, "storage": {"max_size": "200MB"}}
        text = json.dumps(settings | {"cameras": {f"c{n}": own for n in range(cameras)}})
        run, faults, samples = stack.enter_context(Run(folder, text)), dict(FAULTS), []
        began, broker_due = time.monotonic(), None
        while (share := (time.monotonic() - began) / (60 * minutes)) < 1:
            fault = faults.pop(min(faults)) if faults and min(faults) <= share else None
            if fault == "watch":
                run.process.kill()
                run = stack.enter_context(Run(folder, text))
            elif fault == "server":
                server.kill()
                server.launch()
            elif fault == "broker":
                # A SIGKILL would lose what mosquitto has acknowledged and not yet passed on.
                broker.kill(gently=True)
                broker_due = share + BROKER_AWAY
            if broker_due and share >= broker_due:
                broker_due = None
                broker.start()
            time.sleep(1)
            process = psutil.Process(run.process.pid)
            cpu = sum(process.cpu_times()[:2])
            samples.append((share, process.memory_info().rss / 2**20, process.num_threads(), cpu))
        run.process.terminate()
        run.process.wait(60)
        with closing(sqlite3.connect(folder / "cameras-data/watch.sqlite")) as store:
            rows = store.execute("SELECT fields FROM events ORDER BY number")
            stored = [json.loads(fields) for (fields,) in rows]
        wait_for(lambda: stored[-1]["event_id"] in event_ids(broker.events), what="the last event")
    got = {"file": run.events(), "webhook": hook.events, "broker": broker.events}
    counts = json.loads((folder / "summary.json").read_text())["cameras"].values()
    print(f"{sum(c['answered'] for c in counts)} of {sum(c['captured'] for c in counts)} frames")
    return report_memory(samples, minutes) & report_events(stored, got)


def report_memory(samples: list[tuple[float, float, int, float]], minutes: float) -> bool:
    quarters = [[each for each in samples if int(4 * each[0]) == n] for n in (1, 2, 3)]
    memory = [median(each[1] for each in quarter) for quarter in quarters]
    rows = [
        [n, f"{size:.0f}", max(e[2] for e in own), f"{(own[-1][3] - own[0][3]) / 15 / minutes:.2f}"]
        for n, size, own in zip((2, 3, 4), memory, quarters, strict=True)
    ]
    print_table("The watch process", ["Quarter", "Median MiB", "Most threads", "Cores"], rows)
    return memory[-1] <= memory[0] * (1 + MOST_GROWTH)


def report_events(stored: list[dict[str, Any]], got: dict[str, list[dict[str, Any]]]) -> bool:
    wanted = set(event_ids(stored))
    rows = [
        [name, len(wanted), len(wanted - set(event_ids(own))), len(own) - len(event_ids(own))]
        for name, own in got.items()
    ]
    print_table("Events", ["Receiver", "Stored", "Lost", "Repeated"], rows)
    visits: dict[tuple[str, int], list[str]] = {}
    for event in (event for event in stored if "zone" in event):
        visits.setdefault((event["camera"], event["id"]), []).append(event["type"])
    unpaired = Counter(camera for (camera, _), kinds in visits.items() if kinds[-1] != "leave")
    invented = sum(
        kinds[::2].count("leave") + kinds[1::2].count("enter") for kinds in visits.values()
    )
    # Each camera may end with its box in view, and the one before it still waited for.
    stuck = sum(max(0, count - 2) for count in unpaired.values())
    print(f"\n{len(visits)} visits: {stuck} never ended, and {invented} events were out of turn")
    return not (stuck or invented or any(row[2] for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=30)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--height", type=int, default=360, help="of the picture, in pixels")
    parser.add_argument("--fps", type=float, default=5)
    arguments = parser.parse_args()
    print_machine("av")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not soak(Path(folder), **vars(arguments)))


if __name__ == "__main__":
    main()
