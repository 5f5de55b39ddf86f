import json
from dataclasses import replace

import pytest
import torch

from framelane.handlers.config import check_limits
from framelane.handlers.model.hooks import Model
from framelane.handlers.pipeline.messages import Part, Request
from framelane.handlers.pipeline.scheduler import Pipeline
from framelane.handlers.unpacking import unpack


@pytest.fixture(scope="session")
def unpacked(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    for archive in store.glob("*.mar"):
        unpack(archive, folder / archive.stem)
    return folder


@pytest.fixture
def pipeline(unpacked):
    def make(name="colours", kind=Model, reply_bytes=2**24, limits=None, **settings):
        model = kind()
        model.load(unpacked / name, threads=1, device=torch.device("cpu"))
        model.config = replace(model.config, limits=check_limits(limits or {}), **settings)
        return Pipeline(name, model, threads=1, reply_bytes=reply_bytes)

    return make


@pytest.fixture
def ask():
    def send(pipeline, *bodies, options="", send=None):
        headers = {"framelane-options": options}
        requests = [Request(parts=[Part("body", b)], headers=headers, send=send) for b in bodies]
        return [(r.status, json.loads(r.body or "null")) for r in pipeline.answer(requests)]

    return send
