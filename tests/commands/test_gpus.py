"""Serving on machines with GPUs, as far as a machine with none can show it."""

import os
import shutil
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import torch
import typer

from framelane.handlers.runtimes import OnnxRuntime
from framelane.scripts.commands.doctor import doctor
from framelane.server import gpus
from framelane.server.setup import default_workers
from support.pictures import encode, plain, tops
from support.server import Server

RELEASED = Path(__file__).parents[1] / "compatibility" / "0.1.0"
no_real_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this plays a GPU's absence")


@pytest.fixture
def four_gpus(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text('#!/bin/sh\nfor n in 0 1 2 3; do echo "GPU $n: A (UUID: GPU-$n)"; done\n')
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "count"), [(None, 4), ("", 0), ("-1", 0), ("2,3", 2), ("GPU-1, GPU-3,-1,0", 2)]
)
def test_gpus_are_counted_as_cuda_would(four_gpus, monkeypatch, visible, count):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.count_gpus() == count


def test_every_gpu_gets_the_same_number_of_workers(four_gpus):
    assert default_workers() % 4 == 0
    assert [gpus.spread_over(4, workers) for workers in (2, 4, 10)] == [4, 4, 8]


@pytest.mark.parametrize("count", [1, 2, 4, 8])
def test_rays_replicas_fit_on_the_gpus_one_by_one(count):
    for replicas in range(1, 60):
        share = gpus.fitting_share(min(1, count / replicas))
        assert count * int(1 / share + 1e-9) >= replicas


@no_real_gpu
def test_an_onnx_model_that_fell_back_to_the_cpu_is_not_said_to_be_on_its_workers_gpu():
    given = torch.device("cuda", 1)
    runtime = OnnxRuntime(RELEASED / "sources" / "left_half.onnx", given)
    assert gpus.device_of(SimpleNamespace(device=given, runtime=runtime)) == "cpu"
    assert (gpus.device_of(SimpleNamespace(device=given)), gpus.device_of(None)) == ("cuda", None)


def faults_in(store, capsys):
    with pytest.raises(typer.Exit) as ended:
        doctor(store)
    faults = [line for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL")]
    assert ended.value.exit_code == bool(faults)
    return faults


@no_real_gpu
def test_doctor_fails_where_models_would_run_on_the_cpu_beside_a_gpu(four_gpus, tmp_path, capsys):
    [fault] = faults_in(tmp_path, capsys)
    assert "cannot use this machine's GPU" in fault
    shutil.copy(RELEASED / "store" / "left_half.mar", tmp_path)
    _, fault = faults_in(tmp_path, capsys)
    assert "left_half would run on the CPU" in fault
    assert "pip install onnxruntime-gpu" in fault


@no_real_gpu
def test_doctor_takes_onnxruntime_from_a_package_of_another_name(tmp_path, capsys, monkeypatch):
    def version(package, known=metadata.version):
        return known("not-installed" if package == "onnxruntime" else package)

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert faults_in(tmp_path, capsys) == []


@pytest.mark.slow
def test_a_uuid_names_the_gpu_for_the_workers_and_does_not_end_the_server(
    store, tmp_path, monkeypatch
):
    uuid = "GPU-00000000-1111-2222-3333-444444444444"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", uuid)
    with Server(store, tmp_path, ["colours"]) as server:
        reply = requests.post(f"{server.url}/predictions/colours", encode(plain(1)), timeout=60)
        assert tops(reply.json()) == ["green"]
        [worker] = [each for each in server.family() if "--sock-name" in each.cmdline()]
        assert worker.environ()["CUDA_VISIBLE_DEVICES"] == uuid
