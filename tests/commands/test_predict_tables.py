"""`predict` with --objects, --counts and --attribute, for one video and for many."""

import csv
import json
import os
from pathlib import Path

import pytest

from framelane.analysis.attributes import check_attributes
from framelane.client import Client, ServerError
from framelane.client.jobs.ledger import open_ledger
from framelane.client.jobs.overnight import OvernightJob
from framelane.client.jobs.runner import JobModel
from framelane.wire import Options, Prediction
from support.pictures import spot
from support.server import framelane
from support.spies import spied
from support.videos import encode_video

SURVEY = ("--lines", "gate:0.5,0,0.5,1", "--attribute", "colour=colours", "--fps", 5)
TABLES = ("--objects", "objects.csv", "--counts", "counts.csv")


def walk(channel, lefts):
    return encode_video([spot((x, 80, x + 60, 160), channel) for x in lefts])


def rows(file, *columns):
    with open(file, encoding="utf-8-sig", newline="") as table:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(table)]


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    Path("videos/a.mp4").write_bytes(walk(0, range(10, 250, 8)))
    Path("videos/b.mp4").write_bytes(walk(1, range(250, 10, -8)))
    return lambda *words: framelane("predict", "bright_box", *words, "--url", server.url)


def test_one_video_gives_the_tables_that_its_reply_gives_again(run):
    Path("reply.json").write_text(run("videos/a.mp4", *SURVEY, *TABLES, "--json").stdout)
    assert rows("objects.csv", "source", "gate", "colour") == [("videos/a.mp4", "right", "red")]
    framelane("analyse", "reply.json", "--objects", "again.csv", "--counts", "recounted.csv")
    assert Path("again.csv").read_bytes() == Path("objects.csv").read_bytes()
    assert Path("recounted.csv").read_bytes() == Path("counts.csv").read_bytes()
    lines = run("videos/b.mp4", *SURVEY).stdout.splitlines()
    assert lines[1:3] == ["#1 bright, 0.00 to 2.80 s, colour: green", "tracks: 1 (1 bright)"]


def test_a_folder_has_rows_for_unchanged_videos_and_needs_no_out(run):
    expected = [("videos/a.mp4", "right", "red"), ("videos/b.mp4", "left", "green")]
    assert run("videos", *SURVEY, *TABLES).stdout == "2 answered, 0 unchanged, 0 failed\n"
    assert rows("objects.csv", "source", "gate", "colour") == expected
    assert sorted(os.listdir()) == ["counts.csv", "objects.csv", "videos"]

    words = ("videos", *SURVEY, "--out", "out", "--objects", "out/objects.csv", "--json")
    assert json.loads(run(*words).stdout)["answered"] == ["a.mp4", "b.mp4"]
    Path("videos/broken.mp4").write_bytes(b"no video")
    Path("videos/c.mp4").write_bytes(walk(2, range(10, 250, 8)))
    done = run(*words)
    assert (done.returncode, json.loads(done.stdout)["unchanged"]) == (1, ["a.mp4", "b.mp4"])
    expected.append(("videos/c.mp4", "right", "blue"))
    assert rows("out/objects.csv", "source", "gate", "colour") == expected


def test_a_video_goes_again_for_other_attributes_or_missing_ones(run, server):
    def answered(client, *attributes):
        with open_ledger(Path("out")) as ledger:
            model, asked = JobModel(client, "bright_box"), check_attributes(attributes)
            job = OvernightJob(model, Options(track=True, fps=5), ledger, asked)
            return isinstance(dict(job.run({"a": Path("videos/a.mp4")}))["a"], Prediction)

    def fail_on_crops(body, options):
        if not options.track:
            raise ServerError("internal", "it broke")

    client = Client(server.url)
    assert [answered(spied(client, fail_on_crops), "c=colours") for _ in range(2)] == [True, True]
    assert [answered(client, "c=colours") for _ in range(2)] == [True, False]
    assert answered(client, "tint=colours")
    replaced = spied(client)
    replaced._connection.describe = lambda target: (
        client.describe(target.name) | ({"identity": "new"} if target.name == "colours" else {})
    )
    assert answered(replaced, "tint=colours")


def test_out_with_a_files_name_says_what_to_give_and_makes_nothing(run):
    assert "--objects x.csv" in run("videos/a.mp4", "--out", "x.csv").stderr
    assert "--json > x.json" in run("videos/a.mp4", "--out", "x.json").stderr
    assert "add --out FOLDER" in run("videos").stderr
    assert "is a source" in run("videos", "--objects", "videos/b.mp4").stderr
    assert os.listdir() == ["videos"]
