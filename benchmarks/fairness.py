"""ResNet-18 on two workers: a frame beside long uploads, callers who go, and the gateway's cost."""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import requests
from frames import hd_jpegs, hd_video
from serving import BATCH
from timing import print_machine, print_table
from traffic import Contender

from framelane.media import probe
from support.server import Server
from support.sockets import begin_request

WORKERS, UPLOADS = 2, 4
PATH = "/predictions/resnet18"


def processor_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def beside_uploads(server: Server, jpeg: bytes, video: bytes, query: str) -> list[object]:
    """How long one JPEG takes on an idle server, and while long uploads keep every worker busy."""

    def upload(_: int = 0) -> list[tuple[int, str]]:
        reply = requests.post(f"{server.url}{PATH}?{query}", video, timeout=900)
        return [(r["index"], r["labels"][0]["label"]) for r in reply.json()["results"]]

    def one_frame() -> float:
        time.sleep(0.05)
        began = time.perf_counter()
        session.post(server.url + PATH, jpeg, timeout=900).raise_for_status()
        return time.perf_counter() - began

    with requests.Session() as session, ThreadPoolExecutor(UPLOADS) as pool:
        alone = upload()
        idle = statistics.median([one_frame() for _ in range(40)][10:])
        uploads = [pool.submit(upload) for _ in range(UPLOADS)]
        time.sleep(0.3)
        busy = [one_frame()]
        while not any(each.done() for each in uploads):
            busy.append(one_frame())
        right = sum(each.result() == alone for each in uploads)
    waits = (
        f"{wait * 1e3:.0f} ({wait / idle:.1f}x)" for wait in np.percentile(busy, [50, 95, 100])
    )
    return [f"{idle * 1e3:.0f}", len(busy), *waits, f"{right} of {UPLOADS}"]


def after_leaving(server: Server, video: bytes, query: str) -> list[object]:
    """The CPU seconds that the server spends in the five seconds after its callers have gone."""
    processes = [psutil.Process(server.process.pid), *server.family()]

    def spent() -> float:
        before = processor_seconds(processes)
        time.sleep(5)
        return processor_seconds(processes) - before

    uploads = [begin_request(server.port, f"{PATH}?{query}", video) for _ in range(UPLOADS)]
    time.sleep(1)
    for upload in uploads:
        upload.close()
    return [f"{spent():.2f}", f"{spent():.2f}"]


def gateway_cost(
    gateway: Server, direct: Server, jpegs: list[bytes], video: bytes, seconds: float, rounds: int
) -> None:
    """The two loads of the serving benchmark, and single frames, with the servers taking turns."""
    loads = {
        f"{BATCH} 720p JPEGs": (b"".join(jpegs), "", BATCH, 2 * WORKERS),
        "16 frames of a 720p video": (video, "frames=16", 16, 2 * WORKERS),
        "One 720p JPEG, 32 callers": (jpegs[0], "", 1, 32),
        "One 720p JPEG, one caller": (jpegs[0], "", 1, 1),
    }

    def contender(server: Server, body: bytes, options: str, *shape: int) -> Contender:
        headers = {"Framelane-Options": options}
        return Contender(lambda s: s.post(server.url + PATH, body, headers=headers), *shape)

    rows, own = [], [psutil.Process(gateway.process.pid)]
    for name, load in loads.items():
        behind, bare = contender(gateway, *load), contender(direct, *load)
        for each in (behind, bare):
            each.run(0)
        before = processor_seconds(own)
        for turn in range(rounds):
            for each in (behind, bare) if turn % 2 else (bare, behind):
                each.run(seconds)
        each_request = (processor_seconds(own) - before) / len(behind.latencies)
        rates = (f"{bare.rate:.1f}", f"{behind.rate:.1f}", f"{1 - behind.rate / bare.rate:.1%}")
        rows.append([name, *rates, f"{each_request * 1e3:.1f}"])
    head = ["Request", "--direct, frames/s", "Gateway, frames/s", "Cost", "Gateway's CPU, ms each"]
    print_table("The gateway and the turns, against --direct", head, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, required=True, help="holds resnet18.mar")
    parser.add_argument("--engines", nargs="+", default=["torchserve", "ray"])
    parser.add_argument("--frames", type=int, default=300, help="of each long upload")
    parser.add_argument("--seconds", type=float, default=5, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    path, jpegs = hd_video(arguments.folder), hd_jpegs(arguments.folder, BATCH)
    video, frames = path.read_bytes(), min(arguments.frames, probe(path).frames)
    query = f"frames={frames}&top_k=1"
    print_machine("torchserve", "onnxruntime", "uvicorn")
    waits, leaving = [], []
    with tempfile.TemporaryDirectory(dir=arguments.store.resolve()) as scratch:

        def server(name: str, *flags: str) -> Server:
            return Server(arguments.store, Path(scratch, name), ["resnet18"], WORKERS, flags)

        for engine in arguments.engines:
            with server(engine, "--engine", engine) as running:
                waits.append([engine, *beside_uploads(running, jpegs[0], video, query)])
                leaving.append([engine, *after_leaving(running, video, query)])
                if engine == "torchserve" and arguments.rounds:
                    with server("direct", "--direct") as direct:
                        turns = arguments.seconds, arguments.rounds
                        gateway_cost(running, direct, jpegs, video, *turns)
    head = ["Engine", "Idle, ms", "JPEGs", "p50, ms", "p95, ms", "Slowest, ms", "Uploads right"]
    print_table(f"One JPEG beside {UPLOADS} uploads of {frames} frames", head, waits)
    head = ["Engine", "CPU seconds in the next 5 s", "In the 5 s after those"]
    print_table(f"After {UPLOADS} callers leave", head, leaving)


if __name__ == "__main__":
    main()
