"""An answer with tracks for every frame: `adaptive` beside the plain run and the usual script.

The usual script needs a tracker whose own requirements clash with ours, so install it by itself:

    pip install --no-deps --target PEERS trackers==2.6.1 pydeprecate
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from peers.scripts import Script, usual_script
from timing import print_machine, print_table, videos_in

from framelane.analysis.agreement import Agreement
from framelane.client import Client
from framelane.media.threads import cores
from framelane.wire import Prediction
from support.server import Server, framelane

SHAPES: dict[str, Any] = {
    "lines": {"middle": [0, 0.5, 1, 0.5]},
    "zones": {"centre": [0.4, 0.1, 0.8, 0.1, 0.8, 0.9, 0.4, 0.9]},
}


def counts(prediction: Prediction) -> str:
    summary = prediction.summary or {}
    line, zone = summary["lines"]["middle"], summary["zones"]["centre"]
    return f"{line['up']}, {line['down']}, {zone['visits']}"


def compare(
    client: Client,
    video: Path,
    script: Script,
    given: argparse.Namespace,
) -> list[object]:
    def timed(**options: bool) -> tuple[Prediction, float]:
        began = time.perf_counter()
        reply = client.predict(
            "yolox", video, every=1, threshold=given.threshold, **SHAPES, **options
        )
        return reply, time.perf_counter() - began

    rounds = [(script(video)[:2], timed(), timed(adaptive=True)) for _ in range(given.rounds)]
    script_frames, plain, quick = (answer for answer, _ in rounds[0])
    script_seconds, plain_seconds, seconds = (
        median(took for _, took in runs) for runs in zip(*rounds, strict=True)
    )
    agreement, frames = Agreement(), len(plain.results)
    for pair in zip(plain.results, quick.results, strict=True):
        agreement.add(*pair)
    # OpenCV may read another stream of a file that has several.
    is_same = script_frames == frames
    return [
        video.name,
        frames,
        (quick.summary or {})["adaptive"]["runs"],
        f"{script_seconds:.1f}" if is_same else f"read {script_frames} frames",
        f"{plain_seconds:.1f}",
        f"{seconds:.1f}",
        f"{plain_seconds / seconds:.2f}x",
        f"{script_seconds / seconds:.2f}x" if is_same else "",
        f"{agreement.value:.3f}",
        f"{counts(plain)} / {counts(quick)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="the videos")
    parser.add_argument("model", type=Path, help="yolox_nano.onnx")
    parser.add_argument("--peers", type=Path, help="the folder that holds the script's tracker")
    parser.add_argument("--threshold", type=float, default=0.25)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1, help="one worker uses every core")
    arguments = parser.parse_args()
    videos, model, threshold = videos_in(arguments.folder), arguments.model, arguments.threshold
    print_machine("onnxruntime", "av")
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        settings = ("--name", "yolox", "--family", "yolox", "--labels", "coco", "--store", store)
        framelane("pack", model, *settings).check_returncode()
        with (
            usual_script(model, threshold, cores(), arguments.peers) as script,
            Server(store, Path(folder, "server"), workers=arguments.workers) as server,
            Client(server.url) as client,
        ):
            client.predict("yolox", videos[0], frames=8, **SHAPES)
            head = ["Video", "Frames", "Runs", "Script, s", "Plain, s", "Adaptive, s"]
            head += [
                "Against plain",
                "Against the script",
                "F1",
                "Up, down, visits: plain / adaptive",
            ]
            rows = (compare(client, video, script, arguments) for video in videos)
            print_table(f"YOLOX-nano on every frame, threshold {threshold}", head, rows)


if __name__ == "__main__":
    main()
