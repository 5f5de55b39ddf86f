"""A workflow answers as its model does, whatever options that model has in its own config."""

import json
import subprocess
import sys

import pytest

from framelane.handlers.config import ModelConfig
from framelane.handlers.config.model_defaults import HEADER, VARIABLE, model_defaults
from framelane.handlers.pipeline.messages import Part, Request
from framelane.handlers.unpacking import unpack
from framelane.packing.mar import pack_node
from framelane.wire import FrameBatch, Options
from framelane.workflows import decode, merge, node
from framelane.workflows.base import Place
from support.scenes import darting, scene
from support.videos import encode_video

GATE = "gate:0.5,0,0.5,1"


def told(*configs):
    """What a first node is told of models with these configs."""
    return model_defaults([ModelConfig.parse({"size": 32} | config) for config in configs])


def through(first, header, options="", **parents):
    headers = {HEADER: header, "framelane-options": options}
    request = Request(parts=[Part(*each) for each in parents.items()], headers=headers)
    reply = first.answer(request, Place("flow__node", 1, 2**28))
    assert reply.error is None
    return reply.body


def answer(model, body, options=""):
    request = Request(parts=[Part("body", body)], headers={"framelane-options": options})
    return json.loads(model.answer([request])[0].body)


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([], ""),
        ([{"defaults": {"fps": 5, "top_k": 2, "end": 9}}], "fps=5.0&end=9.0"),
        ([{"defaults": {"fps": 1}}, {"defaults": {"fps": 9, "lines": GATE}}], "fps=9.0&track=true"),
        ([{"defaults": {"tile": 640}}, {"defaults": {"tile": 320}}], "every=1&tile=320"),
        ([{"clip_frames": 4}], "frames=4"),
        ([{"clip_frames": 4, "defaults": {"hop": 2}}], "every=1"),
    ],
)
def test_what_the_first_node_is_told(configs, expected):
    assert told(*configs) == expected


@pytest.fixture(scope="module")
def speck():
    """A still picture, in which something of two pixels shows from frame 34 to frame 37."""
    empty, visited = scene(size=(480, 640)), scene((303, 203, 305, 205), size=(480, 640))
    frames = [visited if 34 <= number < 38 else empty for number in range(60)]
    return encode_video(frames, g=10, bf=0, preset="superfast")


@pytest.mark.parametrize("by_request", [False, True])
@pytest.mark.parametrize("first", [decode, decode.using(resize=64, defaults={"start": 0.1})])
def test_a_speck_that_only_tiles_find_is_passed_on(speck, first, by_request):
    defaults = told({"defaults": {"fps": 1} | ({} if by_request else {"tile": 128})})
    options = "track=true" + "&tile=128" * by_request
    batch = FrameBatch.from_bytes(through(first, defaults, options, body=speck))
    assert any(frame.shape == (480, 640, 3) and frame.max() > 200 for frame in batch.frames)


@pytest.mark.parametrize("first", [decode, node(lambda frames: frames)])
def test_lines_in_a_models_config_are_counted(pipeline, first):
    defaults = {"fps": 1, "lines": GATE}
    video = encode_video(darting(120), rate=30)
    frames = through(first, told({"defaults": defaults}), body=video)
    reply = answer(pipeline("bright_box", defaults=Options.parse(defaults)), frames)
    assert (reply["summary"]["lines"]["gate"]["right"], reply["warnings"]) == (2, [])


def test_the_gateway_goes_before_what_was_packed(monkeypatch):
    monkeypatch.setenv(VARIABLE, "frames=3")
    video = encode_video(darting(10), rate=30)
    for header, count in (("", 3), ("frames=2", 2)):
        assert len(FrameBatch.from_bytes(through(decode, header, body=video)).frames) == count


def test_a_client_learns_of_every_models_tiles_and_stages(pipeline):
    own = {"colours": {"fps": 1, "top_k": 1}, "bright_box": {"top_k": 9, "tile": 64, "lines": GATE}}
    first = through(decode, "fps=2", "describe=true", body=b"")
    branches = {
        name: json.dumps(answer(pipeline(name, defaults=Options.parse(d)), first, "describe=true"))
        for name, d in own.items()
    }
    facts = through(merge, "", "describe=true", a=branches["colours"], b=branches["bright_box"])
    expected = {"fps": 2, "top_k": 1, "tile": 64, "lines": {"gate": [0.5, 0, 0.5, 1]}}
    assert json.loads(facts)["defaults"] == expected


def test_a_packed_node_on_ray_has_its_packed_defaults_and_no_torch(tmp_path):
    setup = f"os.environ[{VARIABLE!r}] = 'frames=2'\n"
    unpack(pack_node("decode", "first", tmp_path, {}, setup), tmp_path / "node")
    code = """
import contextlib, pathlib, sys
from framelane.handlers.pipeline.messages import Part, Request
from framelane.server.engines.ray.replica import Replica

replica = Replica.__new__(Replica)
replica._name, replica._held = "flow__first", contextlib.ExitStack()
submit = replica._load(pathlib.Path(sys.argv[1]), None, 1)
request = Request(parts=[Part("body", b"")], headers={"framelane-options": "describe=true"})
print(submit(request).result().body.decode())
assert "torch" not in sys.modules
"""
    facts = json.loads(subprocess.check_output([sys.executable, "-c", code, tmp_path / "node"]))
    assert facts["defaults"] == {"frames": 2}
