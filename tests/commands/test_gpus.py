"""Serving on machines with GPUs, as far as a machine with none can show it."""

import os

import pytest
import requests

from framelane.scripts.serving import gpus
from framelane.scripts.serving.setup import default_workers
from support.pictures import encode, plain, tops
from support.server import Server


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
