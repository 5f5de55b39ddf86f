"""What a workflow costs beside the plain model, and what decoding once saves with two models."""

from __future__ import annotations

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from frames import hd_video
from timing import cpu_seconds, print_machine, print_table, take_turns

from framelane.client import Client
from framelane.media.threads import cores
from framelane.wire import Prediction
from support.server import Server, framelane


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    arguments = parser.parse_args()
    store, video = arguments.store, hd_video(arguments.folder).read_bytes()
    for name in ("video_classify", "classify_and_embed"):
        if not (store / f"{name}.war").exists():
            framelane("pack", f"workflow:{name}", "--store", store).check_returncode()
    wanted = ("resnet18", "dinov2", "video_classify", "classify_and_embed")
    names = [path.stem for path in store.iterdir() if path.stem.startswith(wanted)]
    print_machine("torchserve")
    with (
        tempfile.TemporaryDirectory(dir=store.resolve()) as folder,
        Server(store, folder, names, cores()) as server,
        Client(server.url) as client,
        ThreadPoolExecutor(2) as pool,
    ):

        def ask(name: str) -> Prediction:
            return client.predict(name, video, workflow=name in wanted[2:], frames=16)

        runs = {
            "ResNet-18, plain": partial(ask, "resnet18"),
            "workflow:video_classify": partial(ask, "video_classify"),
            "ResNet-18 and DINOv2, two requests at once": lambda: [*pool.map(ask, wanted[:2])],
            "workflow:classify_and_embed": partial(ask, "classify_and_embed"),
        }
        times, work = take_turns(runs, 7), {}
        for name, run in runs.items():
            before = cpu_seconds(server.process.pid)
            for _ in range(3):
                run()
            work[name] = (cpu_seconds(server.process.pid) - before) / 3
        tops = [[r.labels[0].label for r in ask(name).results] for name in (wanted[0], wanted[3])]
    rows, order = [], list(runs)
    for place, name in enumerate(order):
        base = order[place - place % 2]
        rows.append(
            [
                name,
                f"{times[name] * 1e3:.0f}",
                f"{times[name] / times[base]:.2f}",
                f"{work[name]:.2f}",
            ]
        )
    head = ["Route", "ms", "Against plain", "Processor seconds"]
    print_table("16 frames of a 720p video, one request at a time", head, rows)
    print(f"\nclassify_and_embed gives the plain top label on {sum(map(str.__eq__, *tops))} of 16")


if __name__ == "__main__":
    main()
