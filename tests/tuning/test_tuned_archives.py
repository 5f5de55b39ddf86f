"""How a worker loads an archive that was tuned, here or on another machine."""

import subprocess
import sys

import pytest
import torch

from framelane.handlers.model.close_calls import CloseCalls, close_labels
from framelane.handlers.model.tuning import Tuning, load_as_tuned
from framelane.handlers.runtimes import Runtime, openvino_runtime
from framelane.handlers.runtimes.openvino_runtime import OpenVinoRuntime

CPU = torch.device("cpu")


class Given(Runtime):
    """Answers input n with row n of `scores`."""

    def __init__(self, scores):
        self.scores, self.asked = torch.tensor(scores), []

    def run(self, batch):
        self.asked += batch.tolist()
        return {"logits": self.scores[batch], "features": self.scores[batch] * 2}


def scores(reply):
    return [label["score"] for result in reply["results"] for label in result["labels"]]


def test_a_tuned_archive_runs_as_chosen_and_says_so(network, videos, load, ask):
    untuned = load(network)
    assert "tuning" not in ask(untuned)
    Tuning(runtime="openvino", chunk=2, speedup=1.5).write(network)
    tuned = load(network)
    assert ask(tuned)["tuning"] == {
        "runtime": "openvino", "precision": "fp32", "chunk": 2, "margin": None, "threads": 1,
        "speedup": 1.5, "agreement": 1.0, "stride": None, "fallback": None,
    }  # fmt: skip
    before, after = (ask(each, videos[0].read_bytes(), "frames=6") for each in (untuned, tuned))
    assert isinstance(tuned.model.runtime, OpenVinoRuntime)
    assert tuned.usage.chunks == 3
    assert scores(after) == pytest.approx(scores(before), abs=1e-4)


def test_openvino_keeps_the_names_of_outputs_and_never_reuses_their_memory(network):
    runtime = OpenVinoRuntime.open(network, 1, "fp32")
    first = runtime(torch.ones(2, 3, 32, 32))
    kept = first["output"].clone()
    runtime(torch.zeros(2, 3, 32, 32))
    assert list(first) == ["output"]
    assert torch.equal(first["output"], kept)


@pytest.mark.parametrize(
    ("settings", "fault", "reason"),
    [
        ({"precision": "bf16", "needs": ("bf16",)}, None, "this processor has no bf16"),
        ({"precision": "int8"}, None, "the archive has no model for openvino in int8"),
        ({"precision": "int8", "needs": ("int8", "vnni")}, "file", "this processor has no vnni"),
        ({"precision": "int8"}, "file", "it fails to load"),
        ({}, "package", "the package openvino is not installed"),
        ({"version": 99}, None, "tuning.json has version 99"),
    ],
)
def test_a_worker_that_lacks_what_was_chosen_answers_as_packed_and_says_why(
    settings, fault, reason, network, videos, load, ask, monkeypatch, caplog
):
    body = videos[0].read_bytes()
    before = ask(load(network), body, "frames=5")
    monkeypatch.setattr(OpenVinoRuntime, "features", lambda: {"int8"})
    if fault == "file":
        (network / OpenVinoRuntime.file).write_text("damaged")
    if fault == "package":
        monkeypatch.setitem(sys.modules, "openvino", None)
    Tuning(runtime="openvino", chunk=1, **settings).write(network)
    pipeline = load(network)
    assert ask(pipeline, body, "frames=5") == before
    assert pipeline.usage.chunks == 1
    fallback = ask(pipeline)["tuning"]["fallback"]
    assert (fallback["runtime"], fallback["precision"]) == ("onnxruntime", "fp32")
    assert reason in fallback["reason"]
    assert caplog.text.count(reason) == 1


class Processor:
    """OpenVINO's core on a processor that lists `capabilities`, and answers a hint with `runs`."""

    def __init__(self, capabilities, runs):
        self.core, self.capabilities, self.runs = openvino_runtime._core(), capabilities, runs

    def get_property(self, device, name):
        return self.capabilities

    def compile_model(self, path, device, settings):
        import openvino

        compiled = self.core.compile_model(path, device)
        compiled.get_property = lambda name: getattr(openvino.Type, self.runs)
        return compiled


@pytest.mark.parametrize(
    ("capabilities", "runs", "reason"),
    [
        (["FP32", "INT8"], "f32", "this processor has no bf16"),
        (["FP32", "INT8"], "bf16", "this processor has no bf16"),  # AVX-512 emulates it
        (["BF16", "FP32"], "f32", "OpenVINO does not run bf16 on this processor"),
        (["BF16", "FP32"], "bf16", None),
    ],
)
def test_bf16_is_never_claimed_where_openvino_runs_fp32_instead(
    network, monkeypatch, capabilities, runs, reason
):
    processor = Processor(capabilities, runs)
    monkeypatch.setattr(openvino_runtime, "_core", lambda: processor)
    Tuning(runtime="openvino", precision="bf16").write(network)
    *_, facts = load_as_tuned(network, 1, CPU)
    assert facts["fallback"] == (
        reason and {"runtime": "onnxruntime", "precision": "fp32", "reason": reason}
    )


def test_a_gpu_worker_ignores_the_tuning(network):
    Tuning(runtime="openvino", chunk=1).write(network)
    runtime, config, facts = load_as_tuned(network, 1, torch.device("cuda", 0))
    assert (runtime.name, config.chunk) == ("onnxruntime", None)
    assert "has a GPU" in facts["fallback"]["reason"]


def test_a_chunk_in_the_config_wins(network, load):
    (network / "framelane.yaml").write_text("size: 32\nchunk: 7\n")
    Tuning(runtime="onnxruntime", chunk=2).write(network)
    assert load(network).model.config.chunk == 7


def test_only_close_calls_are_run_again_and_all_their_outputs_are_replaced():
    fast = Given([[3.0, 1.0, 0.0], [1.0, 1.4, 0.0], [float("nan"), 9.0, 0.0], [0.0, 0.0, 0.5]])
    exact = Given([[7.0, 0.0, 0.0]] * 4)
    outputs = CloseCalls(fast, exact, close_labels(0.5, False))(torch.arange(4))
    assert exact.asked == [1, 2]
    assert outputs["logits"][:, 0].tolist() == [3, 7, 7, 0]
    assert outputs["features"][:, 0].tolist() == [6, 14, 14, 0]


def test_probabilities_are_compared_as_logits():
    exact = Given([[1.0, 0.0]] * 2)
    CloseCalls(Given([[0.02, 0.002], [0.6, 0.4]]), exact, close_labels(0.5, True))(torch.arange(2))
    assert exact.asked == [1]


SIGNALLED = """
import gc, signal, sys
from pathlib import Path
import torch
from framelane.handlers.runtimes.openvino_runtime import OpenVinoRuntime

folder = Path(sys.argv[1])
signal.signal(signal.SIGUSR1, lambda *_: print("heard"))
first, second = (OpenVinoRuntime.open(folder, 1, "fp32") for _ in range(2))
del first, second
signal.raise_signal(signal.SIGUSR1)
OpenVinoRuntime.calibrate(folder, [torch.rand(1, 3, 32, 32)] * 2)
gc.collect()
signal.raise_signal(signal.SIGUSR1)
"""


def test_a_signal_is_handled_after_openvino_models_are_freed_or_calibrated(network):
    # In a process of its own, since the fault is a crash.
    done = subprocess.run(
        [sys.executable, "-c", SIGNALLED, network], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()) == (0, ["heard", "heard"]), done.stderr
