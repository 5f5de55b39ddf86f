"""The parts that need no server. Each imports what it needs, since that may be missing."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any
from unittest.mock import patch

from . import inputs
from .bench import Bench, Missing


def machine(bench: Bench) -> None:
    import torch

    gpu = "no GPU" if bench.is_dry else torch.cuda.get_device_name()
    bench.say("Machine", f"{gpu}, {len(os.sched_getaffinity(0))} cores, torch {torch.__version__}")


def tests(bench: Bench) -> None:
    import pytest

    outcomes: dict[str, str] = {}

    class Listener:
        def pytest_runtest_logreport(self, report: Any) -> None:
            if not report.passed or report.when == "call":
                outcomes[report.nodeid.rpartition("::")[2]] = report.outcome

        pytest_collectreport = pytest_runtest_logreport

    needs = {"av": "video", "simplejpeg": "jpegs"}
    lacking = bench.lacking(*needs)
    chosen = " and not ".join(["on_cpu" if bench.is_dry else "on_cuda", *map(needs.get, lacking)])
    how = ["-q", "--noconftest", "-p", "no:cacheprovider", "-k", chosen]
    code = pytest.main([*how, "tests/handlers/test_device.py"], [Listener()])
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(outcomes.values()).items())
    failed = [name for name, outcome in outcomes.items() if outcome == "failed"]
    bench.say("CUDA tests", f"failed: {', '.join(failed)} ({counts})" if code else counts)
    for package in lacking:
        bench.say(f"CUDA tests of {needs[package]}", f"not run: they need {package}")


def resnet(bench: Bench) -> None:
    import torch

    from framelane.handlers.runtimes import accelerate
    from framelane.handlers.runtimes.torch_runtime import TorchRuntime

    folder, device = bench.scratch / "resnet", torch.device(bench.device)
    folder.mkdir()
    example, free = torch.zeros(2, 3, 224, 224), ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(inputs.resnet(), (example,), dynamic_shapes=free)
    torch.export.save(program, folder / TorchRuntime.file)
    chunk = "chunk: 2\n" * bench.is_dry
    (folder / "framelane.yaml").write_text(
        f"size: 224\nresize: 256\nmean: 0.45\nstd: 0.25\n{chunk}"
    )

    def alone(runtime: Any, count: int) -> str:
        batch = torch.randn(count, 3, 224, 224, device=device)
        return bench.rate(lambda: runtime(batch)["output"].cpu(), count)

    many = 2 if bench.is_dry else 128
    plain = TorchRuntime(folder / TorchRuntime.file, device)
    with bench.attempt(f"ResNet-18 alone, plain, {many} at a time") as say:
        say(alone(plain, many))
    for graphs in (False, True):
        how = f"{'with' if graphs else 'without'} CUDA graphs"
        # A failed capture can harm only this process, so graphs are tried on any torch.
        with (
            bench.attempt(f"ResNet-18 alone, accelerated, {how}") as say,
            patch.object(accelerate, "survives_failed_capture", return_value=graphs),
        ):
            fast = accelerate.Accelerated(plain, device)
            if bench.is_dry:
                fast.half = False  # fp16 crawls on most processors
            rates = f"{alone(fast, many)}, or {alone(fast, 1)} one at a time"
            say(f"{rates}; {'fp16' if fast.half else 'fp32'}, graphs: {len(fast._graphs)}")
    _through_pipeline(bench, "ResNet-18", folder)


def yolo(bench: Bench) -> None:
    import onnxruntime

    from framelane.packing.model_files import from_file

    folder = bench.scratch / "yolo"
    folder.mkdir()
    config = from_file(inputs.write_yolo(folder / "model.onnx"), {}).config_with({})
    (folder / "framelane.yaml").write_text(config.to_yaml())
    with bench.attempt("YOLO .onnx on the GPU") as say:
        wanted = "CPUExecutionProvider" if bench.is_dry else "CUDAExecutionProvider"
        if wanted not in onnxruntime.get_available_providers():
            raise Missing("it needs onnxruntime-gpu, so in the rows below it runs on the CPU")
        session = onnxruntime.InferenceSession(folder / "model.onnx", providers=[wanted])
        if wanted not in session.get_providers():
            raise Missing(f"{wanted} does not load, so in the rows below it runs on the CPU")
        say(wanted)
    _through_pipeline(bench, "YOLO .onnx", folder, 32)


def _through_pipeline(bench: Bench, name: str, folder: Any, count: int = 256) -> None:
    """One worker's whole work on a request, with no server before it."""
    import torch

    from framelane.handlers.archive import load_pipeline
    from framelane.handlers.pipeline.messages import Part, Request

    threads, count = (1, 2) if bench.is_dry else (len(os.sched_getaffinity(0)), count)
    pipeline = load_pipeline(folder.name, folder, threads, torch.device(bench.device))

    def rate(body: bytes) -> str:
        def ask() -> bytes:
            request = Request(parts=[Part("body", body)], headers={"framelane-options": "every=1"})
            return bytes(pipeline.answer([request])[0].body)

        inputs.check_reply(ask(), count)
        return bench.rate(ask, count)

    with bench.attempt(f"{name}, one worker, 720p JPEGs") as say:
        bench.need(*["simplejpeg"] * bench.is_dry)
        say(rate(b"".join(inputs.jpegs(count))))
    with bench.attempt(f"{name}, one worker, 720p H.264") as say:
        bench.need("av")
        from support.videos import encode_video

        say(rate(encode_video(inputs.frames(count), preset="veryfast")))
