import json
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest

from framelane.client import Client
from support.server import FRAMELANE, framelane
from support.videos import encode_video, png

COLOURS = {"red": (200, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 200)}


def plain(*colours):
    return [np.full((32, 32, 3), COLOURS.get(colour, colour), np.uint8) for colour in colours]


@pytest.fixture
def command(server):
    start = [FRAMELANE, "eval", "--url", server.url]
    return lambda *arguments: [*start, *map(str, arguments)]


@pytest.fixture
def run(command, tmp_path):
    def run(*arguments, fails=False):
        done = framelane(*command(*arguments)[1:], cwd=tmp_path)
        assert bool(done.returncode) == fails, done.stderr
        assert "Traceback" not in done.stderr
        if fails:
            return done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


@pytest.fixture
def colours(write):
    for n, frame in enumerate(plain("blue", "red", "red", "red", "green")):
        write(f"set/Red/mostly/{n}.png", png(frame))
    write("set/green/right.mp4", encode_video(plain("green") * 4))
    write("set/green/wrong.mp4", encode_video(plain("blue") * 4))
    write("set/blue/broken.mp4", b"not a video")
    write("set/purple/unknown.mp4", encode_video(plain("blue")))
    return "set"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_eval_reports_accuracy_classes_and_failures(run, colours, tmp_path):
    summary = run("colours", colours, "--json")
    assert (summary["samples"], summary["failed"], summary["top5"]) == (5, 2, 1)
    assert summary["accuracy"] == pytest.approx(2 / 3)
    assert summary["classes"]["green"] == {"samples": 2, "failed": 0, "accuracy": 0.5, "top5": 1}
    causes = {failure["sample"]: failure["error"]["message"] for failure in summary["failures"]}
    assert "not an image or video" in causes["blue/broken.mp4"]
    assert "not one of the model's" in causes["purple/unknown.mp4"]
    header, *records = lines(tmp_path / summary["results"])
    assert (header["format"], header["version"], len(records)) == ("framelane-eval", 1, 5)
    assert records[-1]["top"][0]["label"] == "red"
    assert cv2.imread(tmp_path / summary["confusion"]).shape[2] == 3
    assert "5 samples, 2 failed; of the answered: top-1 66.7%" in run("colours", colours)


def test_scores_are_the_mean_over_frames_of_every_class(run, write, tmp_path, server):
    frames = list(np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8))
    frames += plain("blue")
    answers = Client(server.url).predict("resnet18", frames, top_k=1000).results
    scores = [{label.label: label.score for label in result.labels} for result in answers]
    mean = {label: (scores[0][label] + scores[1][label]) / 2 for label in scores[0]}
    ranked = sorted(mean, key=mean.get, reverse=True)
    for n, frame in enumerate(frames):
        write(f"set/{ranked[20]}/a/{n}.png", png(frame))
    _, record = lines(tmp_path / run("resnet18", "set", "--json")["results"])
    assert record["rank"] == 21
    top = {entry["label"]: entry["score"] for entry in record["top"]}
    assert top == pytest.approx({label: mean[label] for label in ranked[:5]}, abs=1e-4)


def test_a_clip_model_gets_ranges_of_lists_and_videos_in_shards(run, write, write_shard):
    levels = [*range(20, 220, 20), *range(220, 20, -20)]
    write("v.mp4", encode_video(plain(*levels)))
    for n, frame in enumerate(plain(*levels)):
        write(f"frames/{n}.png", png(frame))
    write("seconds.txt", "v.mp4 brighter 0 1\nv.mp4 darker 1 2\n")
    rows = [f"{path},brighter,0,10\n{path},darker,10,20\n" for path in ("v.mp4", "frames")]
    write("frames.csv", "path,label,start_frame,end_frame\n" + "".join(rows))
    halves = {"brighter": plain(*levels[:10]), "darker": plain(*levels[10:])}
    samples = [{"__key__": k, "mp4": encode_video(v), "label.txt": k} for k, v in halves.items()]
    for dataset, count in [
        ("seconds.txt", 2),
        ("frames.csv", 4),
        (write_shard("s.tar", samples), 2),
    ]:
        summary = run("motion", dataset, "--json")
        assert (summary["samples"], summary["failed"], summary["accuracy"]) == (count, 0, 1)


def test_an_interrupted_run_resumes(run, command, write, tmp_path):
    write("a.png", png(plain("red")[0]))
    write("list.txt", "a.png red\na.png blue\n" * 100)
    arguments, results = ["colours", "list.txt", "--out", "out"], tmp_path / "out/results.jsonl"
    with subprocess.Popen(command(*arguments, "--jobs", 1), cwd=tmp_path) as process:
        while process.poll() is None and not (results.exists() and results.stat().st_size > 2000):
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    done = len(lines(results)) - 1
    with results.open("a") as file:
        file.write('{"sample": "half a li')
    summary = run(*arguments, "--json")
    assert 0 < summary["resumed"] == done < 200
    assert (summary["samples"], summary["accuracy"], len(lines(results))) == (200, 0.5, 201)


def test_results_are_reused_only_where_nothing_changed(run, colours, write, tmp_path):
    arguments, results = [colours, "--out", "out", "--json"], tmp_path / "out/results.jsonl"
    run("colours", *arguments)
    write("set/green/wrong.mp4", encode_video(plain("green") * 4))
    summary = run("colours", *arguments)
    assert (summary["resumed"], summary["accuracy"]) == (2, 1)
    assert run("colours", *arguments, "--frames", 2)["resumed"] == 0

    # As if other weights had been served under this name.
    header, *records = lines(results)
    for record in records:
        for entry in record.get("top", []):
            entry["score"] /= 2
    results.write_text("".join(json.dumps(line) + "\n" for line in (header, *records)))
    assert run("colours", *arguments, "--frames", 2)["resumed"] == 0

    write("names.txt", "green\nRed\n")
    assert run("motion", *arguments, "--frames", 2, "--classes", "names.txt")["resumed"] == 0


def test_mistakes_get_one_line(run, colours, write):
    assert "none of the dataset's labels" in run("motion", colours, fails=True)
    assert "gives no class scores" in run("bright_box", colours, fails=True)
    assert "blue/broken.mp4" in run("colours", colours, "--strict", fails=True)
    mine = write("out/results.jsonl", "my own notes\n")
    assert "not written by eval" in run("colours", colours, "--out", "out", fails=True)
    assert mine.read_text() == "my own notes\n"
