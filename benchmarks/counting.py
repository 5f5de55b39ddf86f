"""How many of a motorway's cars YOLOX-nano and the tracker count, at each rate of frames."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from timing import print_machine, print_table

from framelane.client import Client
from support.server import Server, framelane

GATE = {"gate": [0, 0.6, 1, 0.6]}
# When each car of Traffic.mp4 goes down across that line. None goes up. These times are
# model-labelled, from a picture of the line's row over time.
CROSSINGS = (1.97, 1.98, 3.23, 4.33, 4.41, 7.87, 8.15, 8.48, 9.33, 10.12, 10.47)
WITHIN = 0.3
RATES = {"None given": {}, "Every frame": {"every": 1}} | {
    f"{n}": {"fps": n} for n in (10, 5, 2, 1)
}


def right_and_false(events: list[dict]) -> tuple[int, int]:
    left = list(CROSSINGS)
    for time in sorted(event["time"] for event in events if event["direction"] == "down"):
        if match := next((true for true in left if abs(true - time) <= WITHIN), None):
            left.remove(match)
    right = len(CROSSINGS) - len(left)
    return right, len(events) - right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="images/Traffic.mp4 of DeGirum/PySDKExamples")
    parser.add_argument("model", type=Path, help="yolox_nano.onnx")
    arguments = parser.parse_args()
    print_machine("onnxruntime")
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        store, how = Path(scratch, "store"), ("--family", "yolox", "--labels", "coco")
        done = framelane("pack", arguments.model, "--name", "yolox", "--store", store, *how)
        if done.returncode:
            sys.exit(done.stderr)
        with Server(store, scratch) as server, Client(server.url) as client:
            for name, rate in RATES.items():
                reply = client.predict("yolox", arguments.video, lines=GATE, **rate)
                events = [event for result in reply.results for event in result.events]
                warned = ", ".join(warning.code for warning in reply.warnings)
                table.append([name, len(reply.results), *right_and_false(events), warned])
    head = [
        "Frames a second",
        "Runs of the model",
        f"Right, of {len(CROSSINGS)}",
        "False",
        "Warning",
    ]
    print_table("Crossings on the motorway", head, table)


if __name__ == "__main__":
    main()
