"""What the gateway checks and rewrites for the Open Inference Protocol, with no real engine."""

import asyncio
import gzip
import io
import json
import zlib
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.server.gateway.app import InferencePort
from framelane.server.gateway.calls import Call
from framelane.server.gateway.compression import inflated
from framelane.server.gateway.open_inference.request import translate
from framelane.server.gateway.uploads import MemoryBudget
from framelane.server.store.builds import Build
from framelane.server.store.catalogue import LiveBuilds, Loaded, Workers
from framelane.web.access import Access
from framelane.web.answers import Answer
from framelane.web.keys import Keys
from framelane.web.listener import Listener, bind, listening
from framelane.wire import InputError, codec

MIB = 2**20
LENGTH = "Inference-Header-Content-Length"
MEDIA = {"name": "media", "datatype": "BYTES", "shape": [1]}
FRAMES = {"name": "frames", "datatype": "UINT8", "shape": [1, 1, 2, 3]}
GOOD = json.dumps({"inputs": [MEDIA | {"data": ["YWJj"]}]}).encode()


class Engine:
    """Keeps the body that it is given, and answers with `reply`."""

    reply, ready, body = b'{"results":[]}', 1, None

    @asynccontextmanager
    async def ask(self, call):
        self.body = bytes(call.body)
        yield Answer(200, {}, self.reply)

    async def workers(self, targets):
        return [Workers(self.ready) for _ in targets]

    def send(self, route, body=None, **headers):
        headers = {"Authorization": "Bearer key"} | headers
        method = "GET" if body is None else "POST"
        return requests.request(method, self.url + route, data=body, headers=headers, timeout=60)

    def infer(self, body, **headers):
        return self.send("/models/m/infer", body, **headers)


@pytest.fixture(scope="module")
def running():
    engine, catalogue, keys = Engine(), LiveBuilds(), Keys()
    keys.read(b'{"inference": {"key": "key"}}')
    build = Build(path=Path("m.mar"), digest="0", identity="0", stamp=(), packed="", task="raw")
    catalogue.put("m.mar", Loaded(build, "1.0"))
    budget, bound = MemoryBudget(10 * MIB, 8 * MIB), bind("127.0.0.1", 0)
    engine.url = f"http://127.0.0.1:{bound.getsockname()[1]}/v2"
    with listening(
        [Listener(InferencePort(Access(keys, None, ()), budget, catalogue, engine), bound)]
    ):
        yield engine
    assert (budget.free, budget.queue) == (10 * MIB, [])


@pytest.fixture
def gateway(running):
    running.reply, running.ready, running.body = Engine.reply, 1, None
    return running


def assert_refused(reply, status, words):
    assert (reply.status_code, [*reply.json()]) == (status, ["error"])
    assert words in reply.json()["error"]


def test_only_the_health_routes_need_no_token_and_no_route_answers_another_site(gateway):
    for route in ("", "/models/m", "/models/m/ready", "/models/none"):
        assert_refused(gateway.send(route, Authorization=""), 400, "Token")
    assert_refused(gateway.infer(GOOD, Authorization="Bearer other"), 400, "Token")
    assert_refused(gateway.infer(GOOD, Origin="http://other.test"), 403, "--allow-origin")
    assert_refused(gateway.infer(GOOD, Host="other.test"), 403, "--allow-host")
    assert gateway.body is None
    assert gateway.send("/health/ready", Authorization="").json()["ready"]
    gateway.ready = 0
    assert gateway.send("/health/live", Authorization="").json() == {"live": True}
    for route in ("/health/ready", "/models/m/ready"):
        assert_refused(gateway.send(route), 503, "no worker")


def test_a_wrong_route_is_told_in_the_protocols_form(gateway):
    assert_refused(gateway.send("/models/m/infer"), 405, "takes POST")
    assert_refused(gateway.send("/models/m/versions/7/infer", GOOD), 404, "ask for 1.0")
    for route in ("/repository/index", "/models/m/config"):
        assert_refused(gateway.send(route), 404, "not found")


def binary(tensor, data, size=None):
    size = len(data) if size is None else size
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": size}}]}).encode()
    return head + data, {LENGTH: str(len(head))}


def as_json(*inputs, **more):
    return json.dumps({"inputs": inputs, **more}).encode(), {}


BAD = {
    "/predictions/NAME": (b"\xff\xd8\xff", {}),
    "recursion": (b"[" * 10000, {}),
    "the request: Input should be an object": (b"[]", {}),
    "inputs: Field required": (b"{}", {}),
    "which has 2 bytes": (b"{}", {LENGTH: "3"}),
    "is '-1'": (b"{}", {LENGTH: "-1"}),
    "inputs.0.shape.0": as_json(MEDIA | {"shape": [-1], "data": []}),
    "give media or frames": as_json(MEDIA | {"name": "input0", "data": [""]}),
    "give one": as_json(MEDIA, FRAMES),
    "must be UINT8": as_json(FRAMES | {"datatype": "FP32", "data": [0] * 6}),
    "[T, H, W, 3]": as_json(FRAMES | {"shape": [1, 3, 1, 2], "data": [0] * 6}),
    "needs 6": as_json(FRAMES | {"data": [0] * 5}),
    "0 to 255": as_json(FRAMES | {"data": [256] * 6}),
    "whole numbers": as_json(FRAMES | {"data": [[0] * 5, 0.5]}),
    "is empty": as_json(MEDIA | {"shape": [0], "data": []}),
    "either data or": as_json(MEDIA),
    "not base64": as_json(MEDIA | {"data": ["/videos/road.mp4"]}),
    "results or summary": as_json(outputs=[{"name": "boxes"}]),
    "no classification": as_json(
        outputs=[{"name": "results", "parameters": {"classification": 3}}]
    ),
    "true or false": as_json(parameters={"binary_data_output": "no"}),
    "5 bytes follow": binary(FRAMES, bytes(5), 6),
    "needs 3000000000000": binary(FRAMES | {"shape": [10**4] * 3 + [3]}, bytes(6)),
    "little-endian": binary(MEDIA, b"\xff\xd8\xff\xe0 a file with no length"),
    "the 2 elements": binary(MEDIA | {"shape": [2]}, b"\1\0\0\0a"),
    "not gzip": (GOOD, {"Content-Encoding": "gzip"}),
    "cut short": (gzip.compress(GOOD)[:-4], {"Content-Encoding": "gzip"}),
    "more follows": (zlib.compress(GOOD) + b"!", {"Content-Encoding": "deflate"}),
}


@pytest.mark.parametrize("words", BAD)
def test_a_bad_request_is_told_its_fault_and_reaches_no_worker(gateway, words):
    body, headers = BAD[words]
    assert_refused(gateway.infer(body, **headers), 400, words)
    assert gateway.body is None


def test_what_would_take_too_much_memory_is_refused(gateway):
    packed = {"Content-Encoding": "gzip"}
    for words, (body, headers) in {
        "request_bytes": (gzip.compress(bytes(9 * MIB), 1), packed),
        "as binary data": as_json(FRAMES | {"data": [0] * 10**6}),
        "in parts": binary(MEDIA | {"shape": [10**5]}, bytes(4 * 10**5)),
        "parameters": as_json(parameters={"prompts": "a" * MIB}),
    }.items():
        assert_refused(gateway.infer(body, **headers), 413, words)
    assert_refused(gateway.infer(GOOD, **{"Content-Encoding": "br"}), 415, "gzip, deflate")
    assert gateway.body is None


def test_data_may_be_nested_or_flat(gateway):
    pixels = np.arange(6, dtype=np.uint8).reshape(FRAMES["shape"])
    for data in (pixels, pixels.ravel()):
        assert gateway.infer(as_json(FRAMES | {"data": data.tolist()})[0]).ok
        assert np.array_equal(np.load(io.BytesIO(gateway.body)), pixels)


@pytest.mark.parametrize(
    ("reply", "results", "summary"),
    [
        (
            b'{"a": "\xc3\xa9", "results" : [ {"b": "]"} , 2 ], "c": 3}',
            [{"b": "]"}, 2],
            {"a": "é", "c": 3},
        ),
        (b'{"left":{"results":[1]}}', [], {"left": {"results": [1]}}),
        (b"[1]", [], [1]),
        (
            codec.dumps(
                {"model": "m", "results": [{"out": np.array([[0.5, np.nan]], np.float32)}]}
            ),
            [{"out": [[0.5, None]]}],
            {"model": "m"},
        ),
    ],
    ids=["spaces", "leaves", "list", "arrays"],
)
def test_any_reply_is_split_with_nothing_lost(gateway, reply, results, summary):
    gateway.reply = reply
    outputs = gateway.infer(GOOD).json()["outputs"]
    assert [[*map(json.loads, each["data"])] for each in outputs] == [results, [summary]]


def test_a_reply_is_compressed_only_if_that_is_accepted(gateway):
    for accepted, used in (("", None), ("gzip;q=0, deflate", "deflate"), ("br, gzip", "gzip")):
        reply = gateway.infer(GOOD, **{"Accept-Encoding": accepted})
        assert (reply.headers.get("Content-Encoding"), reply.json()["model_name"]) == (used, "m")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.binary(min_size=1, max_size=8), st.sampled_from([0, 1, 2**15, 2**18]), st.integers(1, 900)
)
def test_a_body_unpacks_whole_however_it_is_cut(unit, count, step):
    packed, sizes = gzip.compress(unit * count), []

    async def cut():
        for start in range(0, len(packed) + 1, step):
            yield packed[start : start + step]

    async def unpack():
        return [piece async for piece in inflated(cut(), "gzip", sizes.append)]

    assert b"".join(asyncio.run(unpack())) == unit * count
    assert sizes[-1] == len(packed)


_LEAVES = st.sampled_from([None, True, 0, 1, 6, -1, 2**70, 0.5, "", "YWJj", "é", "media"])
_KEYS = st.sampled_from(["binary_data_size", "binary_data", "name", "fps", "b64"])
_VALUES = st.recursive(_LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(_KEYS, v))
_CHANGES = st.dictionaries(
    st.sampled_from([*MEDIA, "data", "parameters", "outputs"]), _VALUES, max_size=2
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from([MEDIA | {"data": ["YWJj"]}, FRAMES | {"data": [0] * 6}]), _CHANGES, _CHANGES
)
def test_an_odd_request_is_translated_or_is_the_callers_fault(tensor, changes, more):
    body = as_json(tensor | changes, **more)[0]
    call = Call(id="1", method="POST", path="/", headers={}, body=body)
    try:
        translate(call)
    except InputError:
        assert call.body == body
    else:
        assert b"abc" in call.body or b"NUMPY" in call.body or changes.get("data")
