"""YOLOX-nano on batches of 720p JPEGs through a server, beside the model alone, taking turns."""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import torch
from frames import HD, hd_jpegs
from serving import BATCH, GPU
from timing import print_machine, print_table
from traffic import Contender

from framelane.handlers.archive import load_pipeline
from framelane.handlers.unpacking import unpack
from framelane.media.threads import cores
from support.server import Server, framelane

ALONE = "The model alone"
BARE = "Decoding, scaling and the model, with no server"


def with_no_server(archive: Path, folder: Path, jpegs: list[bytes]) -> dict[str, Contender]:
    """The archive's own runtime on a ready tensor: a thread a core, or one caller on a GPU.

    The second also decodes and scales a JPEG for each run, which no server can avoid.
    """
    unpack(archive, folder)
    model = load_pipeline("alone", folder, 1).model
    frame = simplejpeg.decode_jpeg(jpegs[BATCH // 2])
    batch, size = model.transform([frame]).to(model.device), model.config.fit.scaled(HD)

    def run(_: object = None) -> object:
        return [output.cpu() for output in model.runtime(batch).values()]

    def decode_and_run(_: object) -> None:
        for jpeg in jpegs:
            cv2.resize(simplejpeg.decode_jpeg(jpeg), size[::-1])
            run()

    callers = 1 if GPU else cores()
    return {ALONE: Contender(run, 1, callers), BARE: Contender(decode_and_run, BATCH, callers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a 720p H.264 video")
    parser.add_argument("model", type=Path, help="yolox_nano.onnx")
    parser.add_argument("--seconds", type=float, default=10, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    workers = max(2, cores() * 3 // 4) if GPU else cores()
    jpegs = hd_jpegs(arguments.folder, BATCH)
    print_machine("torchserve", "onnxruntime", "torch")
    print(torch.cuda.get_device_name() if GPU else "No GPU")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = scratch / "store"
        how = ("--name", "yolox", "--family", "yolox", "--labels", "coco", "--store", store)
        packed = framelane("pack", arguments.model, *how)
        if packed.returncode:
            sys.exit(packed.stderr)
        server = stack.enter_context(Server(store, scratch / "server", workers=workers))
        url, body = f"{server.url}/predictions/yolox", b"".join(jpegs)
        contenders = {
            "Framelane": Contender(lambda session: session.post(url, body), BATCH, 2 * workers),
            **with_no_server(store / "yolox.mar", scratch / "alone", jpegs),
        }
        for seconds in (0, *[arguments.seconds] * arguments.rounds):  # the first warms up
            for contender in contenders.values():
                contender.run(seconds)
    rows = [
        [
            name,
            f"{each.rate:.1f}",
            f"{each.rate / contenders[ALONE].rate:.0%}",
            f"{each.callers} of {each.frames}",
            *(f"{p * 1e3:.0f}" for p in np.percentile(each.latencies, [50, 99])),
        ]
        for name, each in contenders.items()
    ]
    head = ["Server", "Frames/s", "Of the model alone", "Requests in flight, of frames"]
    print_table("YOLOX-nano on 720p JPEGs", [*head, "p50, ms", "p99, ms"], rows)


if __name__ == "__main__":
    main()
