"""Who may call a running server: tokens, keys, origins and hosts."""

import json
import os
import subprocess

import numpy as np
import pytest
import requests

from support.cameras import Site, need
from support.huge import padded
from support.live import JPEG, TINY, ask, bearer, builds, manage, tokens
from support.pictures import tops
from support.sockets import begin_request, read_reply
from support.videos import encode_video

PAGE = """<body><script>
fetch("green.jpg").then(file => file.blob())
  .then(body => fetch("%s/predictions/colours?top_k=1", {method: "POST", body, headers: %s}))
  .then(async reply => (await reply.json()).results[0].labels[0].label
                       + " from " + reply.headers.get("Framelane-Build"), () => "refused")
  .then(text => document.body.textContent = "outcome: " + text)
</script>"""


def test_named_tokens_come_and_go_while_the_server_runs(live):
    token = tokens(live, "add", "visitor")
    assert tops(ask(live, token=token).json()) == ["green"]
    file = live.folder / "tokens.json"
    stored = file.read_text()
    assert token not in stored
    assert ask(live, token=json.loads(stored)["tokens"]["visitor"]["sha256"]).status_code == 400
    file.write_text("{")
    assert ask(live, token=token).ok
    assert "The tokens stay as they were" in live.log
    file.write_text(stored)
    tokens(live, "remove", "visitor")
    assert (ask(live, token=token).status_code, ask(live).status_code) == (400, 200)
    assert requests.get(f"{live.url}/models").status_code == 400
    for route in ("openapi.json", "ping", "ready"):
        assert requests.get(f"{live.url}/{route}", headers={"Host": "any.test"}).ok
    assert requests.get(f"{live.metrics}/metrics", headers={"Host": "any.test"}).status_code == 403
    assert token not in live.log


def test_14_stalled_uploads_keep_no_real_one_out(live):
    noise = np.random.default_rng(0).integers(0, 60, (720, 1280, 3), np.uint8)
    video = encode_video([noise + np.uint8([0, 190, 0])] * 2, preset="ultrafast")
    video = padded(video, 90_000_000)
    path, start, announced = "/predictions/colours", bytes(4 * 2**20), 250_000_000
    strangers = [begin_request(live.port, path, start, announced) for _ in range(14)]
    known = [
        begin_request(live.port, path, start, announced, bearer(live.token)) for _ in range(14)
    ]
    assert tops(ask(live, body=video).json()) == ["green"]
    assert {read_reply(stranger)[0] for stranger in strangers} == {400}
    for connection in strangers + known:
        connection.close()


def test_a_page_of_another_origin_works_in_chromium_only_if_it_is_allowed(
    live_torchserve, site, tmp_path
):
    live = live_torchserve
    (site.root / "green.jpg").write_bytes(JPEG)
    (site.root / "index.html").write_text(PAGE % (live.url, json.dumps(bearer(live.token))))
    browser = [need("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    browser += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser += [f"--user-data-dir={tmp_path}", "--virtual-time-budget=5000", "--dump-dom"]
    browser += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    browser += ["--no-sandbox"] * (os.geteuid() == 0)

    def visit(url):
        return subprocess.run([*browser, url], capture_output=True, text=True, timeout=200).stdout

    assert f"outcome: green from {builds(live)['colours']}" in visit(site.url)
    with Site(site.root) as other:
        assert "outcome: refused" in visit(other.url)
    assert "name it with --allow-origin" in live.log


def test_the_management_port_obeys_only_this_machine_and_its_own_key(live_torchserve):
    live = live_torchserve
    assert manage(live, "GET", "models", Host=f"localhost:{live.port + 1}").ok
    for foreign in (
        {"Host": "other.test"},
        {"Host": "127.0.0.1.test"},
        {"Origin": "http://a.test"},
    ):
        assert manage(live, "GET", "models", **foreign).status_code == 403
    assert manage(live, "GET", "models", **bearer(live.token)).status_code == 400
    for method, route in (("DELETE", "models/colours"), ("POST", "models?url=colours.mar")):
        assert manage(live, method, route).status_code == 405


def test_grpc_keeps_its_token_and_cannot_register_a_model(live_torchserve):
    live, grpc = live_torchserve, pytest.importorskip("grpc")
    keys = json.loads((live.folder / "key_file.json").read_text())

    def call(kind, step, method, message, token=None):
        service = f"/org.pytorch.serve.grpc.{kind}.{kind.title()}APIsService"
        metadata = [("authorization", f"Bearer {token or keys[kind]['key']}")]
        address, options = f"127.0.0.1:{live.port + step}", [("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(address, options) as channel:
            return channel.unary_unary(f"{service}/{method}")(message, 60, metadata)

    # Protocol buffers: the model's name is field 1 and its input field 3, a map.
    entry = b"\x0a\x04data\x12" + bytes([len(TINY)]) + TINY
    asking = b"\x0a\x07colours\x1a" + bytes([len(entry)]) + entry
    assert b'"label":"green"' in call("inference", 3, "Predictions", asking)
    with pytest.raises(grpc.RpcError, match="Token Authorization failed"):
        call("inference", 3, "Predictions", asking, "wrong")
    with pytest.raises(grpc.RpcError, match="Model API disabled"):
        call("management", 4, "RegisterModel", b"")


def test_a_key_that_is_rotated_during_an_upload_does_not_fail_a_named_token(live_torchserve):
    live, route = live_torchserve, "/predictions/colours"
    keys = json.loads((live.folder / "key_file.json").read_text())
    with begin_request(live.port, route, JPEG[:99], len(JPEG), bearer(live.token)) as upload:
        assert manage(live, "GET", "token?type=inference", **bearer(keys["API"]["key"])).ok
        upload.sendall(JPEG[99:])
        assert read_reply(upload)[0] == 200
    assert ask(live, token=keys["inference"]["key"]).status_code == 400
