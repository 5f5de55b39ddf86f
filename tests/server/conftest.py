import os
from pathlib import Path

import pytest
import requests
import torch

from framelane.packing.mar import pack_model
from framelane.packing.war import pack_workflow, shipped_spec
from support import models, stock
from support.archive_cache import add_archives
from support.cameras import Site
from support.live import tokens
from support.server import Server
from support.stock import pack_stock

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "own_workflow"


class FiveColours(torch.nn.Module):
    """The stock handler insists on five classes."""

    def forward(self, frames):
        return torch.nn.functional.pad(frames.mean((2, 3)), (0, 2), value=-9.0)


def workflows(store):
    pack_stock(FiveColours(), ["red", "green", "blue", "black", "white"], store)
    pack_workflow(shipped_spec("video_classify"), "video_classify", store, None)
    factory, settings = models.SETTINGS["bright_box"]
    source, handler = f"{models.__file__}:{factory}", HERE / "flows" / "left_half.py"
    with models.untried():
        pack_model(source, "left_half", store, settings, handler=handler)
        for name in ("both", "crops", "own_preprocess"):
            pack_workflow(HERE / "flows" / f"{name}.yaml", name, store, None)
    pack_workflow(EXAMPLE / "poster.yaml", "poster", store, EXAMPLE / "nodes.py")


@pytest.fixture(scope="session")
def full_store(store, tmp_path_factory):
    """The models, and workflows over them."""
    folder = tmp_path_factory.mktemp("full_store")
    for archive in store.glob("*.mar"):
        os.link(archive, folder / archive.name)
    inputs = [path for each in (HERE / "flows", EXAMPLE) for path in sorted(each.glob("*.*"))]
    return add_archives(folder, workflows, __file__, stock.__file__, *inputs)


# Ray goes first, since it takes half a core for as long as it lives.
@pytest.fixture(scope="session", params=["ray", "torchserve"])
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


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Site(folder) as running:
        running.root = folder
        yield running


@pytest.fixture(scope="session", params=["torchserve", pytest.param("ray", marks=pytest.mark.slow)])
def live(request, store, site, tmp_path_factory):
    """One server with auth on, whose tokens and archives change. Its last test kills it."""
    flags = ["--engine", request.param, "--tokens", "tokens.json", "--allow-origin", site.url]
    server = Server(store, tmp_path_factory.mktemp("live"), ["colours"], flags=flags)
    server.name, server.token = request.param, tokens(server, "add", "camera")
    with server:
        yield server


@pytest.fixture
def live_torchserve(live):
    if live.name != "torchserve":
        pytest.skip("this does not depend on the engine, or Ray has no such port")
    return live
