"""No answer of one model passes for another's, however and whenever the model is replaced."""

import json
import os
import shutil
import time
import zipfile
from itertools import count

import pytest
import yaml

from framelane.client import Client
from framelane.client.jobs.ledger import open_ledger
from framelane.client.jobs.overnight import OvernightJob, run_job
from framelane.client.jobs.runner import JobModel
from framelane.handlers.identity import identity_of_archive, identity_of_folder
from framelane.handlers.unpacking import unpack
from framelane.local.client import LocalClient
from framelane.packing.mar import pack_model
from framelane.wire import InputError, Options, Prediction
from support import models
from support.cameras import wait_for
from support.scenes import scene
from support.server import Server, framelane
from support.spies import spied
from support.videos import encode_video

# The coarse model scales this speck away, and the fine one finds it.
SPECK = scene((120, 120, 126, 126), size=(256, 256))


@pytest.fixture(scope="module")
def archives(store, tmp_path_factory):
    factory, settings = models.SETTINGS["bright_box"]
    folder = tmp_path_factory.mktemp("archives")
    with models.untried():
        coarse = pack_model(f"{models.__file__}:{factory}", "spot", folder, settings | {"size": 16})
    return {"coarse": coarse, "fine": store / "bright_box.mar"}


@pytest.fixture(scope="module")
def serving(archives, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replaced")
    (folder / "store").mkdir()
    shutil.copy(archives["coarse"], folder / "store" / "spot.mar")
    with Server(folder / "store", folder) as server, Client(server.url) as client:

        def serve(which):
            os.replace(shutil.copy(archives[which], folder), server.store / "spot.mar")
            wanted = identity_of_archive(archives[which])
            wait_for(lambda: client.describe("spot")["identity"] == wanted, 300)

        yield client, serve, server.url


@pytest.fixture
def videos(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.mp4").write_bytes(encode_video([SPECK] * 40, crf=5))
    return {f"{name}.mp4": tmp_path / f"{name}.mp4" for name in "abc"}


def found_in(folder):
    replies = (json.loads(path.read_text()) for path in sorted(folder.glob("*.json")))
    return [{len(result["boxes"]) for result in reply["results"]} for reply in replies]


def test_an_identity_is_stored_and_goes_by_what_the_archive_holds(archives, tmp_path):
    archive = shutil.copy(archives["fine"], tmp_path)
    unpack(tmp_path / "bright_box.mar", folder := tmp_path / "unpacked")
    (folder / "cache.bin").write_bytes(b"that a handler wrote")
    stored = json.loads((folder / "identity.json").read_text())["identity"]
    assert stored == identity_of_archive(archive) == identity_of_folder(folder)
    config = folder / "framelane.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"labels": ["x"]}))
    assert identity_of_folder(folder) != stored

    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(tmp_path / "bare.mar", "w") as bare:
        for name in set(old.namelist()) - {"identity.json"}:
            bare.writestr(name, old.read(name))
    unpack(tmp_path / "bare.mar", tmp_path / "bare")
    assert identity_of_archive(tmp_path / "bare.mar") == identity_of_folder(tmp_path / "bare")
    assert identity_of_folder(tmp_path / "bare") == stored


def test_a_camera_and_a_file_follow_a_model_with_a_larger_input(serving, tmp_path):
    client, serve, _ = serving

    def camera():
        while True:
            time.sleep(0.05)
            yield SPECK

    (video := tmp_path / "long.mp4").write_bytes(encode_video([SPECK] * 3000, crf=5))
    serve("coarse")
    with (
        client.stream("spot", camera(), live=True) as plain,
        client.stream("spot", camera(), live=True, adaptive=True) as still,
        client.stream("spot", video) as recorded,
    ):
        assert [next(stream).boxes for stream in (plain, still, recorded)] == [[]] * 3
        serve("fine")
        for stream in plain, still:
            assert next(n for n, result in zip(count(), stream) if result.boxes or n > 400) <= 400
            assert all(next(stream).boxes for _ in range(10))
        found = [len(result.boxes) for result in recorded]
    assert found == sorted(found)  # none went blind again, and none failed
    assert (len(found), found[-1]) == (2999, 1)


def test_a_job_whose_model_is_replaced_midway_ends_with_that_of_one(serving, videos, tmp_path):
    client, serve, _ = serving
    serve("fine")  # each test starts with the model that the last one left, which saves a load

    requests = count(1)
    client = spied(client, lambda *_: next(requests) == 2 and serve("coarse"))
    out = tmp_path / "out"
    run_job(out, videos, lambda ledger: OvernightJob(JobModel(client, "spot"), Options(), ledger))
    assert found_in(out) == [{0}] * 3


def test_the_parts_of_a_long_video_are_all_of_one_model(serving, videos):
    client, serve, _ = serving
    serve("coarse")

    parts = count(1)

    def before(body, options):
        if not options.indices or len(options.indices) > 20:
            raise InputError("too_large", "it is too long")
        if next(parts) == 2:
            serve("fine")

    reply = spied(client, before).predict("spot", videos["a.mp4"], every=1)
    assert [len(result.boxes) for result in reply.results] == [1] * 40


def test_resume_refuses_the_results_of_another_model(serving, videos, tmp_path):
    _, serve, url = serving
    words = ("stream", "spot", videos["a.mp4"], "--url", url, "--out", tmp_path / "r.jsonl")
    serve("fine")
    assert framelane(*words).returncode == 0
    before = (tmp_path / "r.jsonl").read_text()
    serve("coarse")
    assert "another model" in framelane(*words, "--resume").stderr
    (tmp_path / ".r.jsonl.run").unlink()
    assert "another model" in framelane(*words, "--resume").stderr
    assert (tmp_path / "r.jsonl").read_text() == before


def test_with_no_server_new_weights_are_noticed_and_a_touch_is_not(archives, videos, tmp_path):
    def run(which):
        shutil.copy(archives[which], tmp_path / "spot.mar")
        with LocalClient(tmp_path) as client, open_ledger(tmp_path / "out") as ledger:
            # The same description for both, so that only the weights differ.
            model = JobModel(spied(client, input={}), "spot")
            job = OvernightJob(model, Options(), ledger)
            return sum(isinstance(outcome, Prediction) for _, outcome in job.run(videos))

    assert [run("coarse"), run("coarse"), run("fine")] == [3, 0, 3]
    assert found_in(tmp_path / "out") == [{1}] * 3
