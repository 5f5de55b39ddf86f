"""The part that serves 720p JPEGs on Framelane and on tuned stock TorchServe, taking turns."""

from __future__ import annotations

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from . import inputs
from .bench import Bench, Missing

TARGET = 15


def serving(bench: Bench) -> None:
    lacking = [] if shutil.which("java") else ["Java"]
    if lacking := lacking + bench.lacking("av", "simplejpeg", "ts", "model_archiver", "captum"):
        raise Missing(f"it needs {', '.join(lacking)}")
    from peers.servers import BATCHING, single_threaded
    from safetensors.torch import save_file
    from traffic import Contender

    from framelane.media.threads import cores
    from support.server import Server, framelane
    from support.stock import pack_stock

    scratch, model = bench.scratch, inputs.resnet()
    store, program, weights = scratch / "store", scratch / "command", scratch / "w.safetensors"
    store.mkdir()
    program.write_text(f"#!{sys.executable}\nfrom framelane.scripts.cli import main\nmain()\n")
    program.chmod(0o700)
    save_file(model.state_dict(), weights)

    def pack(name: str, *how: object) -> None:
        done = framelane("pack", *how, "--name", name, "--store", store, program=program)
        if done.returncode:
            raise RuntimeError(done.stderr)

    with ThreadPoolExecutor() as pool:
        ours = pool.submit(pack, "resnet18", "timm/resnet18", "--weights", weights, "--for", "gpu")
        yolo = pool.submit(lambda: pack("yolo", inputs.write_yolo(scratch / "yolo.onnx")))
        pack_stock(model, map(str, range(1000)), store, "stock", settings=BATCHING)
        ours.result()
    workers, count, rounds = (1, 2, 1) if bench.is_dry else (max(2, cores() * 3 // 4), 64, 3)
    jpegs = inputs.jpegs(count)
    body = b"".join(jpegs)

    def server(name: str, *flags: str) -> Server:
        return Server(store, scratch / f"serve-{name}", [name], workers, flags, program)

    def batches(running: Server, name: str) -> Contender:
        import requests

        url = f"{running.url}/predictions/{name}"
        inputs.check_reply(requests.post(url, body, timeout=120).content, count)
        return Contender(lambda session: session.post(url, body), count, 2 * workers)

    def take_turns(*contenders: Contender) -> None:
        for seconds in (0, *[2 * bench.seconds] * rounds):  # the first warms up
            for contender in contenders:
                contender.run(seconds)

    title = f"ResNet-18 served by {workers} workers, 720p JPEGs of {len(jpegs[0]) // 1000} KB"
    with bench.attempt(title) as say, ExitStack() as stack:
        contenders = [batches(stack.enter_context(server("resnet18")), "resnet18")]
        with bench.attempt("Tuned stock TorchServe"):
            # The peer must not pay for our gateway.
            stock = stack.enter_context(single_threaded(server("stock", "--direct")))
            url = f"{stock.url}/predictions/stock"
            contenders.append(
                Contender(lambda session: session.post(url, jpegs[0]), 1, 11 * workers)
            )
        take_turns(*contenders)
        say(f"{contenders[0].rate:,.0f} frames/s")
        for peer in contenders[1:]:
            bench.say("Tuned stock TorchServe", f"{peer.rate:,.0f} frames/s")
            gain = contenders[0].rate / peer.rate
            verdict = "failed: " if gain < TARGET and not bench.is_dry else ""
            bench.say(
                "Framelane against it", f"{verdict}{gain:.1f}x, where {TARGET}x is the target"
            )
    with bench.attempt("YOLO .onnx served, 720p JPEGs") as say:
        yolo.result()
        with server("yolo") as running:
            take_turns(contender := batches(running, "yolo"))
        say(f"{contender.rate:,.0f} frames/s")
