"""`framelane search`, through a real server that has a tiny SigLIP with random weights."""

import json
import os
import shutil
import time
import zipfile

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from framelane.client import Client
from framelane.packing.mar import pack_model
from framelane.scripts.cli import app
from support import hub_models
from support.models import untried
from support.pictures import encode, photos
from support.server import Server, framelane
from support.videos import encode_video

CAT, COFFEE, ROCKET = photos((96, 128))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    source = hub_models.save(folder / "source", *hub_models.image_text("Siglip"))
    with untried():
        pack_model(source, "words", folder / "store", {}, target="cpu")
    with Server(folder / "store", folder) as server:
        yield server


@pytest.fixture
def videos(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "videos"
    (folder / "day 2").mkdir(parents=True)
    scenes = [CAT] * 3 + [COFFEE] * 4 + [CAT] * 3 + [COFFEE] * 2
    (folder / "a.mp4").write_bytes(encode_video(scenes, rate=1))
    (folder / "day 2" / "b.mp4").write_bytes(encode_video([CAT] * 2 + [ROCKET] * 3, rate=1))
    (tmp_path / "coffee.png").write_bytes(encode(COFFEE, ".png"))
    return folder


@pytest.fixture
def search(served, videos):
    def run(query, *flags):
        words = ["search", "words", videos, query, "--url", served.url, "--json", *flags]
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        return json.loads(done.stdout) | {"said": done.stderr}

    return run


def test_an_image_finds_each_moment_that_it_shows_once(search, videos):
    hits = search(videos.parent / "coffee.png")["hits"]
    moments = sorted((hit["source"], hit["start"], hit["end"]) for hit in hits[:2])
    assert moments == [(str(videos / "a.mp4"), 3, 7), (str(videos / "a.mp4"), 10, 12)]
    assert hits[1]["score"] > 0.99
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert not any(3 <= hit["time"] < 7 for hit in hits[2:] if hit["source"].endswith("a.mp4"))


def test_words_find_the_frame_that_the_model_scores_highest(search, served, videos):
    with Client(served.url) as client:
        scores = {
            (str(path), result.time): result.labels[0].score
            for path in videos.rglob("*.mp4")
            for result in client.predict("words", path, prompts=["Ракета, at dawn"]).results
        }
    [hit] = search("Ракета, at dawn", "--top", 1)["hits"]
    assert scores[hit["source"], hit["time"]] == pytest.approx(max(scores.values()), abs=1e-5)


def test_only_what_is_new_or_changed_is_embedded_again(search, served, videos):
    assert "embedded 2 of 2" in search("a cat")["said"]
    assert "embedded" not in search("a dog")["said"]
    (videos / "a.mp4").write_bytes(encode_video([ROCKET] * 2, rate=1))
    (videos / "broken.mp4").write_bytes(b"not a video")
    found = search(videos.parent / "coffee.png")
    assert "embedded 1 of 3" in found["said"]
    assert list(found["failed"]) == [str(videos / "broken.mp4")]
    assert found["hits"][0]["score"] < 0.99
    (videos / "broken.mp4").unlink()

    with Client(served.url) as client:
        build = client.describe("words")["build"]
        with zipfile.ZipFile(shutil.copy(served.store / "words.mar", served.folder), "a") as copy:
            copy.writestr("another-build", "")
        os.replace(served.folder / "words.mar", served.store / "words.mar")
        for _ in range(1200):
            if client.describe("words")["build"] != build:
                break
            time.sleep(0.1)
    said = search("a cat")["said"]
    assert "words has changed" in said
    assert "embedded 2 of 2" in said


def test_the_table_and_the_sheet_show_the_hits(served, videos, tmp_path):
    sheet, query = tmp_path / "hits.png", tmp_path / "coffee.png"
    words = ("search", "words", videos, query, "--url", served.url, "--top", 2)
    for _ in range(2):  # a rerun replaces its own sheet
        done = framelane(*words, "--sheet", sheet)
        assert done.returncode == 0, done.stderr
    assert "0:03.0  0:07.0" in done.stdout
    middle = np.asarray(Image.open(sheet))[107:242, 68:248]
    assert np.abs(middle.mean((0, 1)) - COFFEE[20:80, 25:105].mean((0, 1))).max() < 15
    refused = framelane(*words, "--sheet", query)
    assert (refused.returncode, query.read_bytes()) == (1, encode(COFFEE, ".png"))


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["a", "red", "car"], "in quotes"), (["missing.jpg"], "no image"), ([" "], "last argument")],
)
def test_a_mistaken_query_is_explained(videos, words, expected):
    done = CliRunner().invoke(app, ["search", "words", str(videos), *words])
    assert expected in str(done.exception)
