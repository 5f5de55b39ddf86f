"""What e543a52's longer-running commands stored still opens. make_service_fixtures.py made it."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from compatibility.runs import run

from framelane.client import Client, ServerError
from support.scenes import darting
from support.server import Server, framelane
from support.videos import encode_video

RELEASE = Path(__file__).with_name("e543a52")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    copy = shutil.copytree(RELEASE, tmp_path_factory.mktemp("stored").resolve() / "release")
    os.utime(shutil.copy(RELEASE.with_name("0.1.0") / "clip.mp4", copy), (1e9, 1e9))
    return copy


@pytest.fixture(scope="module")
def served(folder):
    """The flags with which a command calls a server of the stored archives and tokens."""
    flags = ["--tokens", folder / "named_tokens.json"]
    with Server(folder / "store", folder / "server", flags=flags) as server:
        yield "--url", server.url, "--token", EXPECTED["token"]


def test_a_stored_token_lets_in_and_a_tuned_archive_tracks_as_a_new_one_does(served):
    with Client(served[1]) as stranger, pytest.raises(ServerError, match="needs a token"):
        stranger.describe("spot")
    with Client(served[1], token=EXPECTED["token"]) as client:
        assert "tuning" in client.describe("spot")
        reply = client.predict("spot", encode_video(darting(), rate=30), lines="gate:0.5,0,0.5,1")
    assert reply.summary["lines"] == {"gate": {"left": 0, "right": 4}}


def test_a_stored_file_of_cameras_sends_the_same_event(folder, served):
    run("watch", "cameras.yaml", *served, cwd=folder)
    event = json.loads((folder / "events.jsonl").read_text())
    then = EXPECTED["event"] | {"time": pytest.approx(EXPECTED["event"]["time"], abs=0.1)}
    assert {key: event[key] for key in then} == then


def test_a_stored_search_index_needs_no_video_embedded_again(folder, served):
    with closing(sqlite3.connect(folder / "index.sqlite")) as index, index:
        index.execute("UPDATE videos SET path = ?", (os.fsencode(folder / "clip.mp4"),))
    query = (RELEASE.parents[1] / "awkward" / "grey.jpg", "--index", "index.sqlite", "--json")
    for _ in "as it was stored", "once it has the model's identity":
        done = framelane("search", "tint", "clip.mp4", *query, *served, cwd=folder)
        assert (done.returncode, done.stderr) == (0, "")
        assert json.loads(done.stdout)["hits"] == [
            pytest.approx(hit, abs=0.01) for hit in EXPECTED["hits"]
        ]


def test_a_stored_job_keeps_its_replies(folder):
    words = ("predict", "spot", "clip.mp4", "--local", "--store", "store", "--out", "replies")
    assert json.loads(run(*words, "--json", cwd=folder))["unchanged"] == ["clip.mp4"]
    names = {".framelane-job", ".framelane-job.lock", "clip.mp4.json"}
    assert set(os.listdir(folder / "replies")) == names
