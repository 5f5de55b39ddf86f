"""One server with auth on, whose tokens and archives change while it runs."""

import json
import os
import shutil
import subprocess
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
import yaml
from typer.testing import CliRunner

from framelane.client import Client
from framelane.scripts.commands.token import token as token_command
from support.cameras import MjpegCamera, Site, Watcher, balanced, need, wait_for
from support.huge import padded
from support.pictures import encode, plain, tops
from support.server import Server
from support.sockets import begin_request, read_reply
from support.videos import encode_video

JPEG = encode(plain(1))
TINY = encode(plain(1, size=(1, 1)), ".png")
PATIENCE = 300
PAGE = """<body><script>
fetch("green.jpg").then(file => file.blob())
  .then(body => fetch("%s/predictions/colours?top_k=1", {method: "POST", body, headers: %s}))
  .then(async reply => (await reply.json()).results[0].labels[0].label
                       + " from " + reply.headers.get("Framelane-Build"), () => "refused")
  .then(text => document.body.textContent = "outcome: " + text)
</script>"""


def tokens(server, *words):
    ran = CliRunner().invoke(token_command, [*words, "--tokens", f"{server.folder}/tokens.json"])
    assert ran.exit_code == 0, ran.output
    return ran.stdout.strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ask(server, route="predictions/colours", body=JPEG, token=None):
    headers = bearer(token or server.token)
    return requests.post(f"{server.url}/{route}", body, headers=headers, timeout=PATIENCE)


def listing(server):
    return requests.get(f"{server.url}/models", headers=bearer(server.token), timeout=60).json()


def builds(server):
    return {each["name"]: each["build"] for each in listing(server)["models"]}


def manage(server, method, route, **headers):
    key = json.loads((server.folder / "key_file.json").read_text())["management"]["key"]
    url = f"{server.management}/{route}"
    return requests.request(method, url, headers=bearer(key) | headers, timeout=60)


def rewrite(archive, changed):
    """Replace an archive as pack does, with `changed` giving new content for some of its files."""
    draft = archive.with_name(".draft")
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(draft, "w") as new:
        for name in old.namelist():
            new.writestr(name, changed[name](old.read(name)) if name in changed else old.read(name))
    draft.replace(archive)


def relabel(archive, labels):
    change = {"framelane.yaml": lambda text: yaml.dump(yaml.safe_load(text) | {"labels": labels})}
    rewrite(archive, change)


def write_workflow(path):
    """A workflow whose one node is colours.mar."""
    workflow = {"workflowName": path.stem, "specFile": "spec.yaml", "handler": "handler.py"}
    manifest = {"createdOn": "-", "archiverVersion": "0.2.15", "workflow": workflow}
    tuning = "timeout-ms: 60000, retry-attempts: 0, min-workers: 1, max-workers: 1"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("WAR-INF/MANIFEST.json", json.dumps(manifest))
        archive.writestr(
            "spec.yaml", f"models: {{{tuning}, a: {{url: colours.mar}}}}\ndag: {{a: []}}"
        )
        archive.writestr("handler.py", "")


@contextmanager
def asking_all_along(server, route):
    """Gives the list of replies, which grows while the block runs."""
    replies, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.05):
            replies.append(ask(server, route))

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            yield replies
        finally:
            done.set()
        asking.result()


def workers(server):
    marks = ("model_service_worker", "ray::ServeReplica")
    found = []
    for process in server.family():
        with suppress(psutil.Error):
            found += [process.pid] * any(mark in " ".join(process.cmdline()) for mark in marks)
    return set(found)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Site(folder) as running:
        running.root = folder
        yield running


@pytest.fixture(scope="module", params=["torchserve", pytest.param("ray", marks=pytest.mark.slow)])
def live(request, store, site, tmp_path_factory):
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


def test_archives_come_change_and_go_with_no_failed_request(live, request):
    model, flow = live.store / "colours.mar", live.store / "flow.war"
    write_workflow(flow)
    request.addfinalizer(lambda: flow.unlink(missing_ok=True))  # or the later tests would hang
    wait_for(lambda: "flow" in builds(live), PATIENCE)
    before, old_workers = builds(live), workers(live)
    with (
        asking_all_along(live, "predictions/colours/1.0") as answers,
        asking_all_along(live, "wfpredict/flow") as flowed,
    ):
        wait_for(lambda: answers and flowed, PATIENCE)
        relabel(model, ["rouge", "vert", "bleu"])
        wait_for(lambda: not set(before.items()) & set(builds(live).items()), PATIENCE)
        assert ask(live, "wfpredict/flow", b"junk").json()["error"]["node"] == "a"
        wait_for(lambda: not workers(live) & old_workers and is_settled(live), PATIENCE)
    for replies, name in ((answers, "colours"), (flowed, "flow")):
        assert {(reply.status_code, reply.json().get("model")) for reply in replies} == {
            (200, name)
        }
        labels = [tops(reply.json())[0] for reply in replies]
        assert labels == sorted(labels)
        assert set(labels) == {"green", "vert"}
    assert ask(live, "predictions/colours?describe=true").json()["build"] == builds(live)["colours"]
    flow.unlink()
    wait_for(lambda: len(workers(live)) == 1, PATIENCE)
    assert ask(live, "wfpredict/flow").status_code == 404
    assert "refused" not in listing(live)


def versions(server):
    return [each["modelVersion"] for each in manage(server, "GET", "models/colours/all").json()]


def is_settled(server):
    """Whether the stand-ins have gone, so that names and versions are as after a fresh start."""
    if server.name == "ray":
        return len(workers(server)) == 2
    flows = [
        each["workflowName"] for each in manage(server, "GET", "workflows").json()["workflows"]
    ]
    return (versions(server), flows, len(workers(server))) == (["1.0"], ["flow"], 2)


def test_an_archive_is_put_back_while_a_request_still_runs_on_its_first_build(live):
    model, before, good = live.store / "colours.mar", builds(live), live.folder / "good.mar"
    old = [*map(psutil.Process, workers(live))]  # Ray may have scaled out
    labels = tops(ask(live).json())
    shutil.copy(model, good)
    for worker in old:
        worker.suspend()
    try:
        running = begin_request(live.port, "/predictions/colours", JPEG, None, bearer(live.token))
        relabel(model, ["bad", "worse", "worst"])
        wait_for(lambda: builds(live) != before, PATIENCE)
        assert tops(ask(live).json()) == ["worse"]
        good.replace(model)
        wait_for(lambda: builds(live) == before, PATIENCE)
        assert tops(ask(live).json()) == labels
    finally:
        for worker in old:
            with suppress(psutil.NoSuchProcess):  # Ray replaces a replica that is silent for long
                worker.resume()
    with running:
        assert tops(read_reply(running)[1]) == labels
    if live.name == "torchserve":
        wait_for(lambda: versions(live) == ["1.0"] and not old[0].is_running(), PATIENCE)
    wait_for(lambda: len(workers(live)) == 1, PATIENCE)
    assert "refused" not in listing(live)


# Added to an archive's handler: the named method waits for as long as a file is there.
GATE = """
    def %s(self, *given):
        import time
        open(%r, "w").close()
        while os.path.exists(%r):
            time.sleep(0.05)
        return super().%s(*given)
"""


@pytest.mark.slow
def test_a_stuck_load_is_given_up_and_a_grpc_request_keeps_its_old_build(store, tmp_path):
    def gated(method):
        gate = str(tmp_path / method)
        code = (GATE % (method, gate, gate, method)).encode()
        rewrite(model, {"handler.py": lambda text: text + code})

    grpc, server = pytest.importorskip("grpc"), Server(store, tmp_path, ["colours"])
    model, server.token = server.store / "colours.mar", "none"
    gated("handle")
    entry = b"\x0a\x04data\x12" + bytes([len(TINY)]) + TINY
    asking = b"\x0a\x07colours\x1a" + bytes([len(entry)]) + entry
    address, options = f"127.0.0.1:{server.port + 3}", [("grpc.enable_http_proxy", 0)]
    with server, grpc.insecure_channel(address, options) as channel:
        method = "/org.pytorch.serve.grpc.inference.InferenceAPIsService/Predictions"
        running, before = channel.unary_unary(method).future(asking, PATIENCE), builds(server)
        wait_for((tmp_path / "handle").exists, PATIENCE)
        gated("initialize")
        wait_for((tmp_path / "initialize").exists, PATIENCE)
        Path(shutil.copy(store / "colours.mar", tmp_path)).replace(model)
        wait_for(lambda: builds(server) != before, PATIENCE)
        assert tops(ask(server).json()) == ["green"]
        time.sleep(3)  # a build that counted as idle would go in this time
        (tmp_path / "handle").unlink()
        assert b'"label":"green"' in running.result()
        wait_for(lambda: len(workers(server)) == 1, PATIENCE)
        assert "refused" not in listing(server)


def test_a_bad_archive_is_reported_and_the_old_build_serves_on(live):
    def problem():
        return listing(live)["models"][0].get("problem", "")

    model, before = live.store / "colours.mar", builds(live)
    good = model.rename(live.folder / "good.mar")
    model.write_bytes(good.read_bytes()[:5000])
    with asking_all_along(live, "predictions/colours") as replies:
        wait_for(lambda: "is not a whole archive" in problem(), PATIENCE)
        broken = Path(shutil.copy(good, live.folder / "broken.mar"))
        rewrite(broken, {"framelane.yaml": lambda text: text + b"\nbatch_sise: 2\n"})
        broken.replace(model)
        wait_for(lambda: "batch_sise" in problem(), PATIENCE)
        assert f"build {before['colours']} serves on" in live.log
        good.replace(model)
        wait_for(lambda: not problem(), PATIENCE)
    assert {reply.status_code for reply in replies} == {200}
    assert builds(live) == before
    wait_for(lambda: len(workers(live)) == 1, PATIENCE)


def test_a_camera_with_a_named_token_outlasts_a_restart(live_torchserve):
    live = live_torchserve
    with MjpegCamera([JPEG]) as camera, Client(live.url, token=live.token) as client:
        stream = client.stream("colours", {"door": camera.url})
        with Watcher(stream) as watcher:
            watcher.wait_for_more(seconds=60)
            live.stop()
            live.start()
            watcher.wait_for_more(seconds=60)
    assert not any(result.error for result in watcher.of("door"))
    assert balanced(stream)["sources"]["door"]["dropped"]["server_unavailable"] > 0
    assert "InvalidKey" not in live.log


def test_a_killed_server_leaves_no_process_and_no_unpacked_model(live):
    family = live.family()
    [folder] = [Path(p.cmdline()[-1]) for p in family if "janitor.py" in " ".join(p.cmdline())]
    assert list(folder.rglob("framelane.yaml"))
    for worker in workers(live):
        psutil.Process(worker).suspend()  # as if it were deep in a long request
    live.process.kill()

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not folder.exists() and not any(map(is_alive, family)), 60)
