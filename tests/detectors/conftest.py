import json

import pytest

from framelane.handlers.archive import load_pipeline
from framelane.handlers.config import FILE, check_config
from framelane.handlers.pipeline.messages import Part, Request
from framelane.packing.model_files import from_file
from support.pictures import encode


@pytest.fixture
def load(tmp_path):
    """The pipeline for a stand-in, with the config that `pack` would give it."""

    def make(stand_in, handler=None, **settings):
        given = {k: v for k, v in (stand_in.given | settings).items() if v is not None}
        original = from_file(stand_in.save(tmp_path / "model.onnx"), check_config(given))
        config = original.config_with(given)
        (tmp_path / FILE).write_text(config.to_yaml(), "utf-8")
        pipeline = load_pipeline("stand_in", tmp_path, 1)
        assert pipeline.model.config == config
        if handler:
            pipeline.model.__class__ = handler
        return pipeline

    return make


@pytest.fixture
def answer():
    """The result for one frame or one body, or the error if it was refused."""

    def send(pipeline, sent, options=""):
        body = sent if isinstance(sent, bytes) else encode(sent, ".png")
        request = Request(parts=[Part("body", body)], headers={"framelane-options": options})
        reply = json.loads(pipeline.answer([request])[0].body)
        return reply.get("error") or reply["results"][0]

    return send
