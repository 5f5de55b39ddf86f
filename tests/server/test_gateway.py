"""What the gateway adds, in front of either engine."""

import hashlib
import json
import re
import subprocess
import sys
import time

import pytest
import requests

from framelane.wire import Options
from framelane.wire.errors import STATUS
from support.cameras import wait_for
from support.pictures import NAMES, encode, plain, tops
from support.server import framelane
from support.sockets import begin_request, read_reply
from support.videos import encode_video

JPEGS = [encode(plain(number)) for number in range(3)]
VIDEO = encode_video([plain(number // 10) for number in range(30)], rate=10)


def test_query_parameters_are_options_on_every_route(post):
    for name, route in (
        ("colours", "predictions"),
        ("colours/1.0", "predictions"),
        ("video_classify", "wfpredict"),
    ):
        reply = post(f"{name}?indices=25,0", VIDEO, "top_k=2", route).json()
        assert [(r["index"], len(r["labels"])) for r in reply["results"]] == [(25, 2), (0, 2)]
        assert reply["warnings"] == []
    assert "keep one" in post("colours?fps=2", VIDEO, "fps=3").json()["error"]["message"]
    assert "'é'" in post("colours?classes=é", VIDEO).json()["error"]["message"]
    assert post("colours/2.0", VIDEO).status_code == 404


def test_an_unknown_query_parameter_is_let_through_with_a_warning(post):
    reply = post("colours?fsp=2", VIDEO)
    [warning] = reply.json()["warnings"]
    assert (tops(reply.json()), warning["code"]) == (NAMES, "ignored")
    assert "did you mean fps" in warning["message"]
    assert reply.headers["Framelane-Warning"] == warning["message"]
    lines = [json.loads(line) for line in post("colours?fsp=2&stream=1", VIDEO).iter_lines()]
    assert lines == [*reply.json()["results"], {"warnings": [warning]}]
    *_, last = post("colours?fsp=2&stream=1&segments=1", VIDEO).iter_lines()
    assert json.loads(last).keys() == {"warnings", "summary"}
    assert post("stock?fsp=2", JPEGS[1]).json() == post("stock", JPEGS[1]).json()


def test_curl_sends_a_file_as_data_binary_and_frames_under_one_name(engine, tmp_path):
    def curl(route, *words):
        command = ["curl", "-sS", "--noproxy", "*", *words, f"{engine.url}/{route}"]
        return json.loads(subprocess.run(command, capture_output=True, cwd=tmp_path).stdout)

    for name, content in {"v": VIDEO, **dict(zip("012", JPEGS, strict=True))}.items():
        (tmp_path / name).write_bytes(content)
    assert tops(curl("predictions/colours", "--data-binary", "@v")) == NAMES
    scores = curl("predictions/stock", "--data-binary", "@1")
    assert max(scores, key=scores.get) == "green"
    parts = [word for name in "012" * 5 for word in ("-F", f"data=@{name}")]
    assert tops(curl("predictions/colours", *parts)) == NAMES * 5
    assert len(curl("wfpredict/crops", *parts)["results"]) == 15


def test_the_models_are_listed_with_the_build_that_describe_gives(engine, post):
    listed = {each["name"]: each for each in requests.get(f"{engine.url}/models").json()["models"]}
    facts = {name: (each["task"], each["workflow"]) for name, each in listed.items()}
    assert facts["colours"] == ("classify", False)
    assert (facts["crops"], facts["stock"]) == (("detect", True), (None, False))
    assert "video_classify-decode" not in listed
    assert {listed[name]["device"] for name in ("colours", "left_half", "crops", "stock")} == {
        "cpu"
    }
    digest = hashlib.sha256((engine.store / "colours.mar").read_bytes()).hexdigest()
    assert listed["colours"]["build"] == digest[:12]
    for reply, name in (
        (post("colours", b"", "describe=true"), "colours"),
        (post("colours", files={"options": (None, "describe=true")}), "colours"),
        (post("crops?describe=true", b"", route="wfpredict"), "crops"),
    ):
        assert reply.json()["build"] == reply.headers["Framelane-Build"] == listed[name]["build"]
    printed = framelane("models", "--url", engine.url).stdout
    assert re.search(rf"colours +model +classify +{digest[:12]} +cpu +\d", printed)


def test_the_openapi_document_names_every_option_status_and_field(engine, post):
    text = requests.get(f"{engine.url}/openapi.json").text
    document = json.loads(text)
    asking, records = document["paths"]["/predictions/{name}"]["post"], document["components"]
    queries = {p["name"]: p["schema"]["type"] for p in asking["parameters"] if p["in"] == "query"}
    assert queries.keys() == Options.__dataclass_fields__.keys()
    assert (queries["fps"], queries["stream"], queries["lines"]) == ("number", "boolean", "string")
    assert set(map(str, STATUS.values())) <= asking["responses"].keys()
    assert set(re.findall(r"#/components/schemas/(\w+)", text)) <= records["schemas"].keys()
    reply = post("colours", VIDEO).json()
    for name, sent in (("Prediction", reply), ("Result", reply["results"][0])):
        schema = records["schemas"][name]
        assert set(schema["required"]) <= sent.keys() <= schema["properties"].keys()


def test_a_workflow_error_has_its_real_status_and_is_logged_under_its_id(engine, post):
    for body, options, status in ((b"junk", "", 415), (VIDEO, "fsp=2", 400)):
        reply = post("crops", body, options, "wfpredict")
        assert (reply.status_code, reply.json()["error"]["node"]) == (status, "decode")
        assert re.search(f"request {reply.headers['x-request-id']} .*: {status}", engine.log)


def test_another_sites_page_is_refused_and_the_servers_own_is_not(engine, post):
    for origin in ("http://other.test", "null", f"http://127.0.0.1:{engine.port + 9}"):
        reply = post("colours?secret=hunter2", JPEGS[0], headers={"Origin": origin})
        assert (reply.status_code, reply.json()["type"]) == (403, "ForbiddenException")
        assert "Access-Control-Allow-Origin" not in reply.headers
        assert reply.headers["x-request-id"] in engine.log
    assert "hunter2" not in engine.log
    assert post("colours", JPEGS[0], headers={"Origin": engine.url}).ok


def test_no_port_answers_a_site_that_points_its_own_name_at_this_machine(engine):
    def status(url, host):
        headers = {"Host": host, "Origin": f"http://{host}"}
        return requests.get(url, headers=headers, timeout=60).status_code

    for url in (f"{engine.url}/models", engine.url, f"{engine.metrics}/metrics"):
        assert {status(url, host) for host in ("a.test", "127.0.0.1.test:80", "a@[::1]")} == {403}
        assert {status(url, host) for host in ("localhost:80", "[::1]:80", "video.test")} == {200}
    assert "--allow-host" in engine.log


def test_what_a_worker_says_as_it_starts_is_shown(engine):
    assert "The right half is not looked at" in engine.log


def test_a_body_past_the_limit_is_refused_before_it_is_sent(engine):
    with begin_request(engine.port, "/predictions/colours", b"", 2**30) as connection:
        status, reply = read_reply(connection)
    assert (status, reply["error"]["code"]) == (413, "too_large")


@pytest.fixture(scope="module")
def long_video():
    """ResNet-18 needs minutes for four of these."""
    return encode_video([plain(number) for number in range(3000)])


def test_a_frame_is_answered_beside_long_uploads_which_stop_when_left(engine, post, long_video):
    def abandoned():
        return engine.log.count("to resnet18 failed: abandoned")

    before, path = abandoned(), "/predictions/resnet18?every=1"
    uploads = [begin_request(engine.port, path, long_video) for _ in range(4)]
    for _ in range(5):
        assert post("resnet18", JPEGS[0]).ok
    for upload in uploads:
        upload.setblocking(False)
        with upload, pytest.raises(BlockingIOError):
            upload.recv(1)
    wait_for(lambda: abandoned() == before + 4, 30)


def test_a_workflow_stops_when_its_caller_leaves(engine, long_video):
    with begin_request(engine.port, "/wfpredict/video_classify?every=4", long_video):
        time.sleep(0.3)
    wait_for(lambda: re.search(r"to video_classify__\w+ failed: abandoned", engine.log), 30)


def test_uploads_that_took_turns_are_each_right(engine, post, long_video):
    paths = [f"/predictions/colours?every=4&start={second}" for second in range(4)]
    uploads = [begin_request(engine.port, path, long_video) for path in paths]
    assert [tops(post("colours", jpeg).json()) for jpeg in JPEGS] == [[name] for name in NAMES]
    for second, upload in enumerate(uploads):
        with upload:
            _, reply = read_reply(upload)
        indices = [result["index"] for result in reply["results"]]
        assert reply["results"][0]["time"] == second
        assert indices == list(range(indices[0], 3000, 4))
        assert tops(reply) == [NAMES[index % 3] for index in indices]


def test_the_gateway_does_not_import_torch():
    engines = "framelane.server.engines.torchserve.engine, framelane.server.engines.ray.engine"
    code = f"import sys, framelane.scripts.cli, {engines}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
