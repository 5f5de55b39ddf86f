"""The Open Inference Protocol, with Triton's own client, against what curl gets."""

import base64
import io
import json
import subprocess
from contextlib import closing

import numpy as np
import pytest
import requests
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException

from support.cameras import wait_for
from support.pictures import NAMES, encode, plain, spot, tops
from support.sockets import begin_request
from support.videos import encode_video

JPEGS = [encode(plain(number)) for number in range(3)]
FALLING = np.stack([spot((130, 10 + 6 * n, 190, 50 + 6 * n)) for n in range(30)])
VIDEO = encode_video(FALLING, rate=10)
GATE = "gate:0,0.5,1,0.5"


@pytest.fixture
def triton(engine):
    with closing(InferenceServerClient(engine.url.removeprefix("http://"))) as client:
        yield client


@pytest.fixture
def curl(engine, tmp_path):
    def send(route, *files):
        command = ["curl", "-sS", "--noproxy", "*", f"{engine.url}/{route}"]
        for number, content in enumerate(files):
            (tmp_path / str(number)).write_bytes(content)
            command += ["-F", f"frame=@{number}"] if files[1:] else ["--data-binary", "@0"]
        return json.loads(subprocess.run(command, capture_output=True, cwd=tmp_path).stdout)

    return send


def media(*files, binary=True):
    elements = files if binary else [base64.b64encode(file) for file in files]
    tensor = InferInput("media", [len(files)], "BYTES")
    return [tensor.set_data_from_numpy(np.array(elements, object), binary)]


def frames(pixels, binary=True):
    return [InferInput("frames", [*pixels.shape], "UINT8").set_data_from_numpy(pixels, binary)]


def reply_of(result):
    [summary] = result.as_numpy("summary")
    return json.loads(summary) | {"results": [*map(json.loads, result.as_numpy("results"))]}


def test_health_and_metadata(triton):
    assert (triton.is_server_live(), triton.is_server_ready()) == (True, True)
    assert triton.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    for name in ("colours", "crops"):
        facts = triton.get_model_metadata(name)
        assert facts["inputs"] == [
            {"name": "media", "datatype": "BYTES", "shape": [-1]},
            {"name": "frames", "datatype": "UINT8", "shape": [-1, -1, -1, 3]},
        ]
        assert [each["name"] for each in facts["outputs"]] == ["results", "summary"]
        assert all(triton.is_model_ready(name, each) for each in ("", "1", *facts["versions"]))
    assert (triton.is_model_ready("colours", "2"), triton.is_model_ready("none")) == (False, False)


def test_a_video_gives_the_counts_that_curl_gets(triton, curl):
    expected = curl(f"predictions/bright_box?lines={GATE}&fps=5", VIDEO)
    assert expected["summary"]["lines"] == {"gate": {"up": 0, "down": 1}}
    options = {"lines": GATE, "fps": 5}
    result = triton.infer("bright_box", media(VIDEO), "1", request_id="é 7", parameters=options)
    assert (reply_of(result), result.get_response()["id"]) == (expected, "é 7")
    as_json = [InferRequestedOutput(name, binary_data=False) for name in ("summary", "results")]
    result = triton.infer("bright_box", media(VIDEO, binary=False), "", as_json, parameters=options)
    assert reply_of(result) == expected


def test_several_images_give_what_curl_gets_and_a_bad_one_fails_alone(triton, curl):
    files = [*JPEGS * 4, b"junk", b"", JPEGS[1]]
    expected = curl("predictions/colours?top_k=1", *files)
    assert ["error" in result for result in expected["results"]] == [0] * 12 + [1, 1, 0]
    for binary in (True, False):
        result = triton.infer("colours", media(*files, binary=binary), parameters={"top_k": 1})
        assert reply_of(result) == expected


def test_frames_give_what_curl_gets(triton, curl):
    for pixels, binary in ((FALLING, True), (FALLING[:4, ::4, ::4], False)):
        np.save(saved := io.BytesIO(), pixels)
        expected = curl("predictions/bright_box?track=true", saved.getvalue())
        assert [len(result["boxes"]) for result in expected["results"]] == [1] * len(pixels)
        result = triton.infer("bright_box", frames(pixels, binary), parameters={"track": True})
        assert reply_of(result) == expected


@pytest.mark.parametrize("way", ["gzip", "deflate"])
def test_both_directions_may_be_compressed(triton, way):
    packed = {f"{side}_compression_algorithm": way for side in ("request", "response")}
    result = triton.infer("bright_box", frames(FALLING), timeout=10**9, priority=1, **packed)
    assert reply_of(result) == reply_of(triton.infer("bright_box", frames(FALLING)))


def test_workflows_and_stock_models_answer_too(triton, curl):
    result = triton.infer("crops", media(VIDEO), parameters={"frames": 3})
    assert reply_of(result) == curl("wfpredict/crops?frames=3", VIDEO)
    result = triton.infer("stock", media(JPEGS[1]))
    assert reply_of(result) == curl("predictions/stock", JPEGS[1]) | {"results": []}


def test_only_the_outputs_that_were_asked_for_come(triton):
    result = triton.infer("colours", media(*JPEGS), outputs=[InferRequestedOutput("results")])
    assert (result.as_numpy("summary"), result.as_numpy("results").shape) == (None, (3,))


def test_options_may_be_long_or_lists_and_describe_needs_no_input(engine, triton):
    indices = ",".join(["2", "0"] * 700)
    result = triton.infer("colours", media(*JPEGS), parameters={"indices": indices})
    assert tops(reply_of(result)) == ["blue", "red"] * 700
    request = {"inputs": [media(*JPEGS, binary=False)[0]._get_tensor()]}
    request["parameters"] = {"indices": [1], "classes": ["green", "red"]}
    sent = requests.post(f"{engine.url}/v2/models/colours/infer?top_k=1", json=request, timeout=60)
    [result] = map(json.loads, sent.json()["outputs"][0]["data"])
    assert [label["label"] for label in result["labels"]] == ["green"]
    facts = reply_of(triton.infer("colours", [], parameters={"describe": True}))
    assert (facts["labels"], len(facts["build"])) == (NAMES, 12)


@pytest.mark.parametrize(
    ("name", "file", "options", "status", "words"),
    [
        ("none", VIDEO, {}, 404, "Model not found: none"),
        ("colours", VIDEO, {"fsp": 2}, 400, "bad_option: .*did you mean fps"),
        ("colours", VIDEO, {"stream": True}, 400, "leave stream out"),
        ("colours", b"junk", {}, 415, "unsupported: this is not an image or video"),
        ("crops", b"junk", {}, 415, "unsupported in node decode"),
    ],
    ids=["model", "option", "stream", "body", "node"],
)
def test_an_error_keeps_its_status_and_its_words(triton, name, file, options, status, words):
    with pytest.raises(InferenceServerException, match=words) as caught:
        triton.infer(name, media(file), parameters=options)
    assert caught.value.status() == str(status)


def test_the_work_stops_when_the_caller_leaves(engine, triton):
    def count(words):
        return engine.log.count(f"to resnet18 failed: {words}")

    before, options = count("abandoned"), {"every": 1, "views": 10}
    video = encode_video([plain(number) for number in range(300)])
    body, length = triton.generate_request_body(media(video), parameters=options)
    headers = {"Inference-Header-Content-Length": length}
    with begin_request(engine.port, "/v2/models/resnet18/infer", body, headers=headers):
        for _ in range(3):
            assert len(reply_of(triton.infer("resnet18", media(JPEGS[0])))["results"]) == 1
    wait_for(lambda: count("abandoned") == before + 1, 60)
