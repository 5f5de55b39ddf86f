"""`framelane export`: other libraries, and `eval`, read back the boxes that the model gave."""

import json
from configparser import ConfigParser

import cv2
import numpy as np
import pytest
import supervision as sv
from pycocotools.coco import COCO
from typer.testing import CliRunner

from framelane.client import Client
from framelane.common.errors import UserError
from framelane.evaluation.picking import doubtful_frames
from framelane.scripts.cli import app
from framelane.wire import Box, Notice, Prediction, Result, Source
from support.pictures import encode, spot
from support.videos import encode_video


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def reply(server, write, tmp_path, monkeypatch):
    """The boxes by frame of reply.json, which is for clip.mp4. Its last frames are empty."""
    monkeypatch.chdir(tmp_path)
    frames = [spot((x, 80, x + 60, 160)) for x in range(10, 170, 8)] + [spot((0, 0, 0, 0))] * 4
    video = write("clip.mp4", encode_video(frames))
    found = Client(server.url).predict("bright_box", video, every=2, track=True, threshold=0.5)
    write("reply.json", json.dumps(found.to_dict()))
    return {result.index: [box.box for box in result.boxes] for result in found.results}


@pytest.mark.parametrize(("form", "file"), [("coco", "annotations.json"), ("yolo", "data.yaml")])
def test_supervision_and_eval_read_an_export_back(reply, server, form, file):
    said = run("export", "reply.json", "--format", form, "--out", "set", "--video", "clip.mp4")
    assert said.startswith("10 boxes on 12 frames")
    if form == "coco":
        dataset = sv.DetectionDataset.from_coco("set/images", "set/annotations.json")
    else:
        dataset = sv.DetectionDataset.from_yolo("set/images", "set/labels", "set/data.yaml")
    assert (dataset.classes, len(dataset)) == (["bright"], 12)
    for path, picture, found in dataset:
        boxes = reply[int(path[-10:-4])]
        assert found.xyxy == pytest.approx(np.reshape(boxes, (-1, 4)), abs=0.01)
        columns = np.nonzero(picture[120, :, 2] > 128)[0]
        assert list(columns[:1]) == pytest.approx([box[0] for box in boxes], abs=3)
    summary = json.loads(run("eval", "bright_box", f"set/{file}", "--json", "--url", server.url))
    assert (summary["samples"], summary["map50"], summary["f1"]) == (12, 1, 1)


def test_mot_has_frames_from_one_and_the_tracks(reply, tmp_path):
    run("export", "reply.json", "--format", "mot", "--out", "tracks.txt")
    run("export", "reply.json", "--format", "mot", "--out", "set", "--video", "clip.mp4")
    rows = [
        [index + 1, 1, x1, y1, x2 - x1, y2 - y1]
        for index in reply
        for x1, y1, x2, y2 in reply[index]
    ]
    for file, ending in ("tracks.txt", [0.9, -1, -1, -1]), ("set/gt/gt.txt", [1, 1, 1]):
        expected = np.array([row + ending for row in rows])
        assert np.loadtxt(file, delimiter=",") == pytest.approx(expected, abs=0.01)
    assert cv2.imread("set/img1/000003.jpg").shape == (240, 320, 3)
    (facts := ConfigParser()).read("set/seqinfo.ini")
    assert [facts["Sequence"][key] for key in ("seqLength", "frameRate")] == ["24", "10"]


def test_nothing_of_the_users_is_replaced_and_a_failure_leaves_nothing(reply, write, tmp_path):
    write("mine/labels/clip_000000.txt", "corrected")
    write("images/clip_000002.jpg", "another picture")
    write("other.mp4", encode_video([spot((0, 0, 9, 9))] * 25))
    write("names.txt", "cat\n")
    before = contents(tmp_path)
    for words, cause in [
        ("yolo --out mine", "is there already"),
        ("yolo --out clip.mp4", "is there already"),
        ("coco --out labels.json --video clip.mp4", "clip_000002.jpg is there already"),
        ("coco --out set --video other.mp4", "it has 25 frames"),
        ("yolo --out labels.json", "give a folder"),
        ("yolo --out set --labels names.txt", "lacks .'bright'."),
        ("yolo --out set --pick 5", "no track has a gap"),
    ]:
        with pytest.raises(UserError, match=cause):
            run("export", "reply.json", "--format", *words.split())
    with pytest.raises(ValueError, match="is a source"):
        run("export", "reply.json", "--format", "coco", "--out", "reply.json")
    assert contents(tmp_path) == before


def test_a_streams_sources_and_images_of_several_sizes(reply, server, write, tmp_path):
    write("photos/1.png", encode(spot((40, 80, 120, 160)), ".png"))
    write("photos/2.png", encode(spot((200, 300, 400, 500), size=(600, 500)), ".png"))
    words = ("--every", 1, "--threshold", 0.5, "--url", server.url, "--out", "r.jsonl")
    run("stream", "bright_box", "clip.mp4", "photos", *words)
    run("export", "r.jsonl", "--format", "coco", "--out", "all.json")
    assert (len(COCO("all.json").imgs), len(COCO("all.json").anns)) == (26, 22)
    with pytest.raises(UserError, match="with --source"):
        run("export", "r.jsonl", "--format", "mot", "--out", "set")
    with pytest.raises(UserError, match="only the first one's size"):
        run("export", "r.jsonl", "--format", "yolo", "--out", "set")
    labels = write("data.yaml", "names: [cat, bright]")
    run("export", "r.jsonl", "--format=yolo", "--out=set", "--video=photos", "--labels", labels)
    line = np.loadtxt("set/labels/photos_000001.txt")
    assert line == pytest.approx([1, 0.6, 2 / 3, 0.4, 1 / 3], abs=0.01)


@pytest.mark.parametrize("wrong", [{"label": None}, {"score": "0.9"}, {"box": [1, 2, 3]}])
def test_a_box_that_was_edited_wrongly_is_named(write, tmp_path, wrong):
    box = {"label": "car", "score": 0.9, "box": [1, 2, 3, 4]}
    lines = [{"index": 0, "boxes": [box]}, {"index": 7, "boxes": [box | wrong]}]
    file = write("r.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    with pytest.raises(ValueError, match="a box of frame 7"):
        run("export", file, "--format", "mot", "--out", tmp_path / "tracks.txt")


def test_gaps_and_flickers_are_picked_once_each_and_failed_frames_never(write, tmp_path):
    def boxes(n):
        car = Box("bus" if n in (5, 20) else "car", 0.9, (2 * n, 0, 2 * n + 60, 60), id=1)
        dog = Box("dog", 0.9, (300, 200, 360, 260), id=2, polygons=[[[0, 0], [4, 0], [0, 4]]])
        return [car] * (n not in (10, 11, 12)) + [dog] * (n not in (19, 20))

    results = [Result(index=n, time=n / 10, boxes=boxes(n)) for n in range(30)]
    results[25] = Result(index=25, time=2.5, error=Notice("damaged", "it is broken"))
    source = Source(kind="video", frames=30, width=640, height=480)
    stored = Prediction(model="m", source=source, results=results)
    assert doubtful_frames(stored) == [(20, 2), (5, 1), (11, 1)]
    file, out = write("reply.json", json.dumps(stored.to_dict())), tmp_path / "labels.json"
    run("export", file, "--format", "coco", "--out", out, "--pick", 2)
    assert [image["frame"] for image in COCO(out).imgs.values()] == [5, 20]
    run("export", file, "--format", "coco", "--out", out, "--classes", "dog")
    coco = COCO(out)
    assert (len(coco.imgs), len(coco.anns), list(coco.cats)) == (29, 27, [1])
    assert (coco.anns[1]["segmentation"], coco.anns[1]["area"]) == ([[0, 0, 4, 0, 0, 4]], 8)
    assert out.with_suffix(".json.old").exists()
