import os
from pathlib import Path

import pytest
import requests
import torch

from framelane.packing.mar import pack_model
from framelane.packing.war import pack_workflow, shipped_spec
from support import models
from support.server import Server
from support.stock import pack_stock

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "own_workflow"


class FiveColours(torch.nn.Module):
    """The stock handler insists on five classes."""

    def forward(self, frames):
        return torch.nn.functional.pad(frames.mean((2, 3)), (0, 2), value=-9.0)


@pytest.fixture(scope="session")
def full_store(store, tmp_path_factory):
    """The models, and workflows over them."""
    folder = store / "full"
    if not (folder / "poster.war").exists():
        folder.mkdir()
        for archive in store.glob("*.mar"):
            os.link(archive, folder / archive.name)
        pack_stock(FiveColours(), ["red", "green", "blue", "black", "white"], folder)
        pack_workflow(shipped_spec("video_classify"), "video_classify", folder, None)
        factory, settings = models.SETTINGS["bright_box"]
        source, handler = f"{models.__file__}:{factory}", HERE / "flows" / "left_half.py"
        pack_model(source, "left_half", folder, settings, handler=handler)
        for name in ("crops", "both", "own_preprocess"):
            pack_workflow(HERE / "flows" / f"{name}.yaml", name, folder, None)
        pack_workflow(EXAMPLE / "poster.yaml", "poster", folder, EXAMPLE / "nodes.py")
    return folder


@pytest.fixture(scope="session", params=["torchserve", "ray"])
def engine(request, full_store, tmp_path_factory):
    """Whatever uses this is the contract that both engines keep."""
    folder = tmp_path_factory.mktemp(request.param)
    flags = ["--engine", request.param, "--allow-host", "video.test"]
    with Server(full_store, folder, flags=flags) as running:
        running.name = request.param
        yield running


@pytest.fixture
def post(engine):
    def send(name, body=None, options="", route="predictions", headers=None, **more):
        headers = {"Framelane-Options": options} | (headers or {})
        url = f"{engine.url}/{route}/{name}"
        return requests.post(url, data=body, headers=headers, timeout=60, **more)

    return send


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """These tests go last, since their Ray server lives to the end and takes half a core."""
    items.sort(key=lambda item: "engine" in item.fixturenames)
