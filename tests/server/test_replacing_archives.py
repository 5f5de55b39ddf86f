"""Archives are replaced under a running server, which is then restarted and killed."""

import json
import shutil
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml

from framelane.client import Client
from support.cameras import MjpegCamera, Watcher, balanced, wait_for
from support.live import JPEG, PATIENCE, TINY, ask, bearer, builds, listing, manage
from support.pictures import tops
from support.server import Server
from support.sockets import begin_request, read_reply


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


def write_workflow(path, function=None):
    """A workflow whose one node is colours.mar, or else the code of a `function` named a."""
    workflow = {"workflowName": path.stem, "specFile": "spec.yaml", "handler": "handler.py"}
    manifest = {"createdOn": "-", "archiverVersion": "0.2.15", "workflow": workflow}
    tuning = "timeout-ms: 60000, retry-attempts: 0, min-workers: 1, max-workers: 1"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("WAR-INF/MANIFEST.json", json.dumps(manifest))
        model = "" if function else ", a: {url: colours.mar}"
        archive.writestr("spec.yaml", f"models: {{{tuning}{model}}}\ndag: {{a: []}}")
        archive.writestr("handler.py", function or "")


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


def test_no_reply_of_a_node_that_answers_at_once_is_lost(live_torchserve):
    """On a busy machine, TorchServe by itself drops about one of these in two hundred."""
    live, flow = live_torchserve, live_torchserve.store / "echo.war"
    write_workflow(flow, "def a(rows, context):\n    return rows and [b'heard'] * len(rows)")
    try:
        wait_for(lambda: "echo" in builds(live), PATIENCE)
        with ThreadPoolExecutor(4) as pool:
            replies = pool.map(lambda _: ask(live, "wfpredict/echo", b"x").content, range(600))
            assert set(replies) == {b"heard"}
    finally:
        flow.unlink()
        wait_for(lambda: len(workers(live)) == 1, PATIENCE)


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
