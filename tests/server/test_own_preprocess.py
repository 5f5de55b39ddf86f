"""A handler with its own `preprocess` and `initialize`, by every road to it."""

import json

import pytest

from framelane.client import Client
from support.pictures import photos, spot
from support.server import framelane
from support.videos import encode_video

BOXES = [(40 + 60 * n, 100, 200 + 60 * n, 400) for n in range(4)]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    dim = photos((720, 1280))[0] // 3
    frames = [
        dim | spot(box, size=(720, 1280)) | spot((900, 0, 1200, 90), 1, (720, 1280))
        for box in BOXES
    ]
    path = tmp_path_factory.mktemp("own") / "clip.mp4"
    path.write_bytes(encode_video(frames, rate=1))
    return path


def answers(results):
    return [(result.index, result.boxes, result.extra) for result in results]


def test_predict_stream_and_a_workflow_give_it_the_same_pixels(engine, clip):
    with Client(engine.url) as client:
        expected = client.predict("left_half", clip).results
        for result, box in zip(expected, BOXES, strict=True):
            assert result.boxes[0].box == pytest.approx(box, abs=7)
        for found in (
            client.stream("left_half", clip),
            client.predict("own_preprocess", clip, workflow=True).results,
            client.stream("own_preprocess", clip, workflow=True),
        ):
            assert answers(found) == answers(expected)


def test_its_initialize_runs_with_no_server(full_store, clip):
    done = framelane("predict", "left_half", clip, "--local", "--store", full_store, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["results"][0]["boxes"][0]["box"] == pytest.approx(
        BOXES[0], abs=7
    )
