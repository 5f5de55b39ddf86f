import io
import json
import socket
import time
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest

from framelane.client import Client, ServerError
from framelane.client.http.replies import parse_reply
from framelane.wire import FrameBatch, InputError, Options, dumps
from framelane.wire.options import query_pairs
from support.cameras import Gate, Peer, Quiet, Site, unused_port
from support.videos import jpeg, png


def test_a_video_goes_as_a_path_as_bytes_or_as_a_file(client, video, colours):
    data = video.read_bytes()
    for source in (video, str(video), [video], data, io.BytesIO(data)):
        prediction = client.predict("colours", source, every=7)
        colours.check(prediction.results, range(0, 60, 7))
        assert (prediction.model, prediction.source.frames) == ("colours", 60)


def test_frames_go_in_every_form(client, colours, tmp_path):
    frames = colours.frames(12)
    paths = [tmp_path / f"{n}.jpg" for n in range(12)]
    for path, frame in zip(paths, frames, strict=True):
        path.write_bytes(jpeg(frame))
    (tmp_path / "notes.txt").write_text("not a frame")
    (tmp_path / "._0.jpg").write_text("not a frame")
    mixed = [paths[0], png(frames[1]), *frames[2:]]
    for source in (tmp_path, paths, frames, mixed, FrameBatch(frames=list(frames))):
        colours.check(client.predict("colours", source).results, range(12))
    colours.check(client.predict("colours", frames[0]).results, [0])


def test_a_streamed_reply_gives_the_same_prediction(client, video):
    whole = client.predict("colours", video, fps=5)
    assert client.predict("colours", video, fps=5, stream=True) == whole
    assert len(client.predict("colours", video, frames=1, stream=True).results) == 1


def test_options_too_long_for_a_header_still_arrive(client, video, colours):
    indices = [n % 60 for n in range(3300)]
    colours.check(client.predict("colours", video, indices=indices, top_k=1).results, indices)


def test_describe_gives_the_input_size(client):
    assert client.describe("colours")["input"]["size"] == [32, 32]


@pytest.mark.parametrize(
    ("source", "options", "code"),
    [
        (b"plain words, and no picture", {}, "unsupported"),
        (b"", {}, "bad_request"),
        (b"x", {"fsp": 2}, "bad_option"),
        ([], {}, "no_frames"),
        (np.zeros((8, 8), np.uint8), {}, "unsupported"),
    ],
)
def test_bad_input_raises_its_code(client, source, options, code):
    with pytest.raises(InputError) as caught:
        client.predict("colours", source, **options)
    assert caught.value.code == code


@pytest.mark.parametrize("workflow", [False, True])
def test_a_wrong_name_is_named(client, video, workflow):
    with pytest.raises(ServerError, match="named colors") as caught:
        client.predict("colors", video, workflow=workflow)
    assert caught.value.code == "no_model"


def test_a_wrong_address_is_named_without_its_password(server, video, tmp_path):
    with Site(tmp_path) as site:
        addresses = {
            f"http://me:hunter2@127.0.0.1:{unused_port()}": "unreachable",
            f"{server.url}/v9": "bad_url",
            site.url: "bad_url",
            "ftp://me:hunter2@127.0.0.1": "bad_url",
        }
        for url, code in addresses.items():
            with pytest.raises(ServerError, match=r"127\.0\.0\.1") as caught:
                Client(url).predict("colours", video)
            assert caught.value.code == code
            assert "hunter2" not in repr(caught.value)


def test_the_token_is_sent_and_never_shown(server, video):
    def rule(body, headers):
        refusal = {"code": 400, "type": "InvalidKeyException", "message": "Token Auth failed"}
        right = headers["Authorization"] == "Bearer right"
        return None if right else (400, json.dumps(refusal).encode())

    with Gate(server.url, rule) as gate:
        assert Client(gate.url, token="right").predict("colours", video).results
        with pytest.raises(ServerError, match="refused the token") as caught:
            Client(gate.url, token="hunter2").predict("colours", video)
    assert "hunter2" not in repr(caught.value)


@pytest.mark.parametrize("status", [500, 503, 507])
def test_what_torchserve_lost_is_sent_again(server, video, status):
    answers = iter([(status, json.dumps({"code": status, "message": "Worker died."}).encode())])
    with Gate(server.url, lambda *_: next(answers, None)) as gate, video.open("rb") as file:
        assert len(Client(gate.url).predict("colours", file).results) == 3
    assert gate.bodies == [video.read_bytes()] * 2


def test_the_handlers_own_failure_is_not_sent_again(server, video):
    body = b'{"error": {"code": "internal", "message": "the model raised"}}'
    with Gate(server.url, lambda *_: (500, body)) as gate, pytest.raises(ServerError) as caught:
        Client(gate.url).predict("colours", video)
    assert (caught.value.code, len(gate.bodies)) == ("internal", 1)


def test_errors_inside_a_reply_are_raised():
    error = b'{"error": {"code": "damaged", "message": "cut", "node": "decode"}}'
    for content in (error, b'{"index": 0, "time": 0}\n' + error + b"\n"):
        with pytest.raises(InputError) as caught:
            parse_reply(content, "application/json")
        assert (caught.value.code, caught.value.node) == ("damaged", "decode")
    for content in (b"", b"<html>", b"[1]", b'{"cat": 0.9}'):
        with pytest.raises(ServerError, match="not Framelane's"):
            parse_reply(content, "text/html")


def test_a_raw_reply_keeps_its_arrays():
    results = [{"index": 0, "time": None, "depth": np.eye(2)}]
    source = {"kind": "images", "frames": 1}
    content = dumps({"model": "m", "source": source, "results": results, "warnings": []})
    assert parse_reply(content, "").results[0].extra["depth"].tolist() == [[1, 0], [0, 1]]


def test_what_a_folder_leaves_out_is_named(client, colours, tmp_path, caplog):
    for n, frame in enumerate(colours.frames(2)):
        (tmp_path / f"{n}.jpg").write_bytes(jpeg(frame))
    (tmp_path / "2.jxl").write_bytes(b"\xff\x0a" + bytes(40))
    (tmp_path / "3.jpg").symlink_to("gone.jpg")
    (tmp_path / "more").mkdir()
    (tmp_path / ".DS_Store").write_text("hidden")
    for source in (tmp_path, [tmp_path]):
        prediction = client.predict("colours", source)
        colours.check(prediction.results, range(2))
        [warning] = prediction.warnings
        assert warning.code == "skipped"
        assert warning.message.endswith("['2.jxl', '3.jpg', 'more/']")
    for source, named in ((tmp_path, "'3.jpg', 'more/']"), (f"{tmp_path}/**", "'3.jpg']")):
        colours.check(list(client.stream("colours", source)), range(2))
        assert caplog.messages[-1].endswith(f"['2.jxl', {named}")
    with pytest.raises(InputError, match=r"no image that can be read, only \['2.jxl'\]"):
        client.stream("colours", f"{tmp_path}/*.jxl")


class SlowReader(Peer):
    """Takes no more of an upload for `seconds`, and then answers that it has no such model."""

    def __init__(self, seconds):
        self.seconds = seconds

    def handler(peer):
        class Handler(Quiet, BaseHTTPRequestHandler):
            def do_POST(self):
                time.sleep(peer.seconds)
                self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(404)
                self.end_headers()
                self.wfile.write(b'{"type": "ModelNotFoundException"}')

        return Handler


@pytest.mark.parametrize(("timeout", "code"), [(30, "no_model"), (0.3, "timeout")])
def test_a_slow_upload_gets_the_whole_timeout(monkeypatch, timeout, code):
    monkeypatch.setattr("framelane.client.http.transport.CONNECT_SECONDS", 0.1)
    with SlowReader(1) as peer, pytest.raises(ServerError) as caught:
        Client(peer.url, timeout=timeout).predict("colours", bytes(2**25))
    assert caught.value.code == code


def test_connecting_does_not_get_the_whole_timeout(monkeypatch):
    monkeypatch.setattr("framelane.client.http.transport.CONNECT_SECONDS", 0.1)
    # It never accepts, so the TLS handshake gets no answer.
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(ServerError) as caught:
        Client(f"https://127.0.0.1:{listener.getsockname()[1]}").describe("colours")
    assert caught.value.code == "unreachable"


def test_models_are_listed_or_the_lack_of_a_list_is_named(tmp_path):
    listed = [{"name": "colours", "task": "classify", "workflow": False}]
    with Site(tmp_path) as site, Client(site.url) as client:
        with pytest.raises(ServerError, match="does not list its models"):
            client.models()
        (tmp_path / "models").write_text(json.dumps({"models": listed}))
        assert client.models() == listed


def test_each_text_gets_its_embedding_though_it_is_sent_once(client):
    def rule(body, headers):
        texts = Options.parse(query_pairs(headers["Framelane-Options"])).prompts
        results = [{"index": n, "embedding": [len(text)]} for n, text in enumerate(texts)]
        return 200, "\n".join(map(json.dumps, results)).encode()

    with Gate(None, rule) as gate:
        found = Client(gate.url).embed_texts("clip", ["a car, red", "猫", " a car, red"])
    assert (found, gate.bodies) == ([[10], [1], [10]], [b""])
    with pytest.raises(InputError, match="image-text model"):
        client.embed_texts("colours", ["a car"])
