"""The processor seconds of the whole job, for a camera and a recording, beside the usual script.

Every process of ours is counted: the client or `watch`, the gateway, the JVM and the workers.
The usual script needs a tracker whose own requirements clash with ours, so install it by itself:

    pip install --no-deps --target PEERS trackers==2.6.1 pydeprecate
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import av
from peers.scripts import Script, usual_script
from timing import cpu_seconds, print_machine, print_table

from framelane.client import Client
from framelane.media.threads import cores
from support.cameras import RtspCamera
from support.server import Server, framelane
from support.watching import Run

FPS, THRESHOLD = 5, 0.3
TABLE = {"zones": {"table": [0.4, 0.1, 0.8, 0.1, 0.8, 0.9, 0.4, 0.9]}, "classes": ["person"]}
# A minute of 1080p with sensor noise, in which a room is empty but for one visit.
QUIET = (
    "trim=0:20.5,tpad=start_duration=17:start_mode=clone:stop_duration=22.5:stop_mode=clone,"
    "scale=1920:1080,fps=25,noise=alls=6:allf=t"
)
RATES = {
    "camera": "-crf 25",
    "constant": "-b:v 4M -minrate 4M -x264-params nal-hrd=cbr",
}


class Scene(NamedTuple):
    name: str
    video: Path
    options: dict[str, Any]


def quiet_camera(people: Path, folder: Path, kind: str) -> Path:
    path = folder / f"{kind}.mp4"
    if not path.exists():
        coding = "-c:v libx264 -preset veryfast -bf 0 -g 50 -sc_threshold 0 -maxrate 4M -bufsize 8M"
        flags = ["-an", "-vf", QUIET, *coding.split(), *RATES[kind].split()]
        subprocess.run(["ffmpeg", "-v", "error", "-i", people, *flags, path], check=True)
    return path


def tally(events: Iterable[dict[str, Any]]) -> str:
    kinds = Counter(event.get("direction") or event["type"] for event in events)
    return ", ".join(f"{kinds[k]} {k}" for k in ("enter", "up", "down") if kinds[k]) or "none"


def against(scripts: Sequence[float], ours: float) -> list[str]:
    return [f"{theirs / ours:.2f}x ({theirs:.1f})" for theirs in scripts]


def watched(
    scene: Scene, server: Server, scripts: Sequence[Script], scratch: Path
) -> Iterable[list[object]]:
    """About a minute of the video in a loop over RTSP.

    The script on one thread reads the file, which is as cheap as it can be made.
    """
    with av.open(scene.video) as container:
        length = container.duration / av.time_base
    seconds = length * round(60 / length)
    with RtspCamera(scene.video, scratch) as camera:
        theirs = [scripts[0](camera.url, FPS, seconds)[2] * 60 / seconds]
    theirs.append(scripts[1](scene.video, FPS)[2] * 60 / length)
    for adaptive in False, True:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        with RtspCamera(scene.video, folder) as camera:
            own = {"source": camera.url, "model": "yolox", "fps": FPS, "adaptive": adaptive}
            config = {"server": server.url, "file": "events.jsonl"}
            with Run(folder, json.dumps(config | {"cameras": {"a": own | scene.options}})) as run:
                run.wait(lambda run=run: "watching" in run.log)
                pids, earlier = (run.process.pid, server.process.pid), len(run.events())
                before = [cpu_seconds(pid) for pid in pids]
                time.sleep(seconds)
                client, served = (
                    (cpu_seconds(pid) - began) * 60 / seconds
                    for pid, began in zip(pids, before, strict=True)
                )
                events = tally(run.events()[earlier:])
        total, mode = client + served, "`adaptive`" if adaptive else "Default"
        row = [scene.name, mode, f"{client:.1f}", f"{served:.1f}"]
        yield [*row, *against(theirs, total), f"{60 / total:.1f}", events]


def recorded(scene: Scene, server: Server, scripts: Sequence[Script], rounds: int) -> list[object]:
    """One upload with no rate given, whose events are held against those of every frame."""
    with Client(server.url) as client:

        def predict(**more: int) -> tuple[float, int, str]:
            before = cpu_seconds(server.process.pid) + time.process_time()
            reply = client.predict("yolox", scene.video, **scene.options, **more)
            spent = cpu_seconds(server.process.pid) + time.process_time() - before
            events = (event for result in reply.results for event in result.events)
            return spent, len(reply.results), tally(events)

        plain = predict(every=1)[2]
        theirs, ours = [], []
        for script in scripts:
            ours += [predict() for _ in range(rounds)]
            theirs.append(script(scene.video)[2])
    spent, (_, runs, events) = median(each[0] for each in ours), ours[0]
    return [scene.name, runs, f"{spent:.2f}", *against(theirs, spent), events, plain]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("motorway", type=Path, help="images/Traffic.mp4 of DeGirum/PySDKExamples")
    parser.add_argument("model", type=Path, help="yolox_nano.onnx")
    parser.add_argument("folder", type=Path, help="holds Intel's videos of people and of cars")
    parser.add_argument("--made", type=Path, required=True, help="keeps the quiet cameras' videos")
    parser.add_argument("--peers", type=Path, help="the folder that holds the script's tracker")
    parser.add_argument("--archive", type=Path, help="a yolox.mar to serve, such as a tuned one")
    parser.add_argument("--only", choices=["cameras", "recordings"])
    parser.add_argument("--rounds", type=int, default=2, help="of ours, for each of the script's")
    given = parser.parse_args()
    people = given.folder / "one-by-one-person-detection.mp4"
    quiet = Scene("Quiet camera", quiet_camera(people, given.made, "camera"), TABLE)
    constant = Scene("At a constant bit rate", quiet_camera(people, given.made, "constant"), TABLE)
    motorway = Scene("Motorway", given.motorway.resolve(), {"lines": {"gate": [0, 0.6, 1, 0.6]}})
    cars = Scene("Cars", given.folder / "car-detection.mp4", {"lines": {"gate": [0, 0.5, 1, 0.5]}})
    print_machine("onnxruntime", "av")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (store := scratch / "store").mkdir()
        if given.archive:
            (store / "yolox.mar").write_bytes(given.archive.read_bytes())
        else:
            how = ("--name", "yolox", "--family", "yolox", "--labels", "coco", "--store", store)
            framelane("pack", given.model, *how).check_returncode()
        scripts = [
            stack.enter_context(usual_script(given.model, THRESHOLD, threads, given.peers))
            for threads in (cores(), 1)
        ]
        server = stack.enter_context(Server(store, scratch / "server", workers=cores()))
        with Client(server.url) as client:  # so that every worker is warm
            for _ in range(4 * cores()):
                client.predict("yolox", cars.video, end=1, **cars.options)
        peers = ["Against the script (its seconds)", "Against it on one thread, on the file"]
        if given.only != "cameras":
            scenes = (quiet, constant, Scene("People", people, TABLE), cars, motorway)
            head = ["Video", "Runs", "Seconds", *peers, "Events", "Events from every frame"]
            rows = (recorded(scene, server, scripts, given.rounds) for scene in scenes)
            print_table("Processor seconds for a recording", head, rows)
        if given.only != "recordings":
            head = ["Video", "`watch`", "Client", "Server", *peers, "Cameras a core", "Events"]
            rows = (
                row
                for scene in (quiet, constant, motorway)
                for row in watched(scene, server, scripts, scratch)
            )
            print_table(f"Processor seconds for a minute at {FPS} frames a second", head, rows)


if __name__ == "__main__":
    main()
