"""ResNet-18 on Framelane, stock TorchServe and LitServe, taking turns, on a GPU if there is one."""

from __future__ import annotations

import argparse
import base64
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cv2
import matplotlib.pyplot as plt
import numpy as np
import requests
import torch
from frames import hd_jpegs, hd_video
from peers import servers
from peers.opencv_frames import even_frames
from timing import print_machine, print_table
from traffic import Contender
from tuning import other_footage, tune_copy

from framelane.handlers.archive import load_pipeline
from framelane.handlers.unpacking import unpack
from framelane.media.threads import cores
from support.server import Server

GPU = torch.cuda.is_available()
BATCH = 64 if GPU else 16
TUNED = "Stock, tuned"
OURS_TUNED = "Framelane, tuned"
HEADLINE = (TUNED, "LitServe, batching", "Framelane", "The model alone")
STOCK = ["--direct"]  # the peers must not pay for our gateway


def model_alone(archive: Path, folder: Path) -> Contender:
    """The archive's own runtime on ready tensors: a thread a core, or one caller on a GPU."""
    unpack(archive, folder)
    model = load_pipeline("alone", folder, 1).model
    batch = torch.randn(128 if GPU else 4, 3, 224, 224, device=model.device)
    return Contender(
        lambda _: model.runtime(batch)["output"].cpu(), len(batch), 1 if GPU else cores()
    )


def cases(urls: dict[str, str], folder: Path, workers: int) -> dict[str, dict[str, Contender]]:
    jpegs, path = hd_jpegs(folder, BATCH), hd_video(folder)
    joined, video = b"".join(jpegs), path.read_bytes()
    one, many, few = jpegs[BATCH // 2], max(32, 11 * workers), 2 * workers

    def as_json(frames: list[bytes]) -> dict[str, str]:
        return {str(n): base64.b64encode(jpeg).decode() for n, jpeg in enumerate(frames, 1)}

    def decoded_here() -> list[bytes]:
        return [cv2.imencode(".jpg", frame)[1].tobytes() for frame in even_frames(path, 16)]

    def each_frame(name: str, at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as pool:
            for reply in pool.map(lambda jpeg: requests.post(urls[name], jpeg), decoded_here()):
                reply.raise_for_status()

    sixteen = {"Framelane-Options": "frames=16"}
    measured = {
        "720p JPEGs": {
            "Stock, plain": Contender(lambda s: s.post(urls["stock"], one), 1, 1),
            TUNED: Contender(lambda s: s.post(urls["tuned"], one), 1, many),
            "Stock, base64 batches": Contender(
                lambda s: s.post(urls["base64"], json=as_json(jpegs)), BATCH, few
            ),
            "LitServe, batching": Contender(
                lambda s: s.post(urls["lit"], files={"request": one}), 1, many
            ),
            "Framelane": Contender(lambda s: s.post(urls["ours"], joined), BATCH, few),
        },
        "16 frames of a 720p video": {
            "Stock, plain": Contender(lambda _: each_frame("stock", 1), 16, 1),
            TUNED: Contender(lambda _: each_frame("tuned", 16), 16, few),
            "Stock, base64 batches": Contender(
                lambda s: s.post(urls["base64"], json=as_json(decoded_here())), 16, few
            ),
            "LitServe, batching": Contender(
                lambda s: s.post(urls["lit"], files={"request": video}), 16, few
            ),
            "Framelane": Contender(lambda s: s.post(urls["ours"], video, headers=sixteen), 16, few),
        },
    }
    if url := urls.get("ours, tuned"):
        images, videos = measured.values()
        images[OURS_TUNED] = Contender(lambda s: s.post(url, joined), BATCH, few)
        videos[OURS_TUNED] = Contender(lambda s: s.post(url, video, headers=sixteen), 16, few)
    return measured


def chart(measured: dict[str, dict[str, Contender]], path: Path) -> None:
    figure, panels = plt.subplots(1, len(measured), figsize=(10, 2.9), layout="constrained")
    for panel, (title, contenders) in zip(np.atleast_1d(panels), measured.items(), strict=True):
        colours = ["#1f6feb" if name.startswith("Framelane") else "#b6bec8" for name in contenders]
        bars = panel.barh(list(contenders), [c.rate for c in contenders.values()], color=colours)
        panel.bar_label(bars, fmt="%.0f", padding=3)
        panel.set(title=title, xlabel="frames a second")
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, required=True, help="holds resnet18.mar")
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--tune-on", type=Path, help="else the first video that is not served")
    parser.add_argument("--seconds", type=float, default=10, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--headline", action="store_true", help="only JPEGs and the main peers")
    arguments = parser.parse_args()
    store, workers = arguments.store, max(2, cores() * 3 // 4) if GPU else cores()
    servers.pack_peers(store)
    print_machine("torchserve", "litserve", "onnxruntime", "torch")
    print(torch.cuda.get_device_name() if GPU else "No GPU")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=store.resolve())))
        # Before any server runs, so that nothing disturbs its timings. A GPU ignores tuning.
        footage = arguments.tune_on or other_footage(arguments.folder)
        brief, retuned = arguments.headline, None
        if not (GPU or brief):
            retuned = scratch / "store"
            choice = tune_copy(store / "resnet18.mar", retuned, footage, workers)
            print(f"Tuned on {footage.name}: {choice['runtime']}, {choice['precision']}")
        ours = stack.enter_context(Server(store, scratch / "ours", ["resnet18"], workers))
        plain = stack.enter_context(
            Server(store, scratch / "plain", ["stock"], 1 if GPU else cores(), STOCK)
        )
        tuned = Server(store, scratch / "tuned", ["tuned", "base64"], workers, STOCK)
        stack.enter_context(servers.single_threaded(tuned))
        urls = {name: f"{tuned.url}/predictions/{name}" for name in ("tuned", "base64")}
        urls["stock"] = f"{plain.url}/predictions/stock"
        urls["ours"] = f"{ours.url}/predictions/resnet18"
        if retuned:
            faster = stack.enter_context(Server(retuned, scratch / "faster", None, workers))
            urls["ours, tuned"] = f"{faster.url}/predictions/resnet18"
        urls["lit"] = stack.enter_context(servers.litserve(workers))
        measured = cases(urls, arguments.folder, workers)
        measured["720p JPEGs"]["The model alone"] = model_alone(
            store / "resnet18.mar", scratch / "alone"
        )
        if brief:
            measured = {"720p JPEGs": {name: measured["720p JPEGs"][name] for name in HEADLINE}}
        for title, contenders in measured.items():
            for seconds in (0, *[arguments.seconds] * arguments.rounds):  # the first warms up
                for contender in contenders.values():
                    contender.run(seconds)
            rows = [
                [
                    name,
                    f"{each.rate:.1f}",
                    f"{contenders['Framelane'].rate / each.rate:.2f}x",
                    f"{contenders[OURS_TUNED].rate / each.rate:.2f}x" if retuned else "-",
                    f"{each.callers} of {each.frames}",
                    *(f"{p * 1e3:.0f}" for p in np.percentile(each.latencies, [50, 99])),
                ]
                for name, each in contenders.items()
            ]
            head = ["Server", "Frames/s", "Framelane against it", "Tuned against it"]
            print_table(title, [*head, "Requests in flight, of frames", "p50, ms", "p99, ms"], rows)
    if arguments.chart:
        chart(measured, arguments.chart)


if __name__ == "__main__":
    main()
