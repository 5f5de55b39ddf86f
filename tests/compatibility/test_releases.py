"""What users wrote and stored with each release still works with today's code.

Each folder here holds what one release made, and make_fixtures.py says how. These tests use only
public names and commands, so that they do not change when the code behind those is moved.
"""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from compatibility import public_names
from compatibility.runs import evaluate, run

from framelane.client import Client
from framelane.handlers import load_transform
from framelane.media import decode
from framelane.wire import FrameBatch, Prediction, Result
from support.scenes import darting
from support.server import Server
from support.videos import encode_video

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
NAMES = sorted(Path(__file__).parent.glob("*/names.json"))
# Other processors and codec versions round differently.
SCORE_TOLERANCE, PIXEL_TOLERANCE = 0.01, 1.0


def load(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    return json.loads(path.read_text())


def assert_holds(now, then, where="the answer"):
    """Everything that was there then is there now. Mappings may have gained keys."""
    if isinstance(then, dict):
        for key in then:
            assert key in now, f"{where} has lost {key}"
            assert_holds(now[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        if where.endswith(".labels"):
            # The scores keep their order, but two labels that tie may change places.
            assert_holds(*([entry["score"] for entry in side] for side in (now, then)), f"{where}:")
            now, then = (sorted(side, key=lambda entry: entry["label"]) for side in (now, then))
        for place, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{place}]")
    elif isinstance(then, float):
        tolerance = PIXEL_TOLERANCE if ".box[" in where else SCORE_TOLERANCE
        assert now == pytest.approx(then, abs=tolerance), where
    else:
        assert now == then, where


def side_by_side(function, items):
    """Commands spend most of their time starting, so two run at once."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def archives(release, tmp_path_factory):
    """The release's archives, and its handler, config and label file packed again as `anew`."""
    store = shutil.copytree(release / "store", tmp_path_factory.mktemp("release") / "store")
    own = ("--config", "left_half.yaml", "--handler", "left_half.py")
    run("pack", "left_half.onnx", *own, "--name", "anew", "--store", store, cwd=release / "sources")
    return store


@pytest.fixture(scope="module")
def answers(release):
    """The stored requests and replies. The handler packed again owes what its old archive gave."""
    stored = load(release / "answers.json")
    [own] = [answer for answer in stored if answer["name"] == "left_half"]
    return [*stored, own | {"name": "anew", "reply": own["reply"] | {"model": "anew"}}]


@pytest.fixture(scope="module", params=["torchserve", pytest.param("ray", marks=pytest.mark.slow)])
def served(request, archives, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with Server(archives, folder, flags=["--engine", request.param]) as server:
        yield server


def assert_takes_the_same_calls(now, then, where):
    """Parameters keep their names, places and defaults, and new ones are optional."""
    if then is None:
        return
    now, then = ([entry.split(" ", 2) for entry in side] for side in (now, then))
    today = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(now)}
    for place, (name, kind, *default) in enumerate(then):
        if kind.startswith("VAR"):
            assert kind in [entry[1] for entry in now], f"{where} has lost *{name}"
            continue
        assert name in today, f"{where} has lost {name}"
        new_place, new_kind, new_default = today.pop(name)
        if kind != "KEYWORD_ONLY" and new_kind == "KEYWORD_ONLY":
            # It was renamed: the old name is still a keyword, and a new one has its place.
            heir, new_kind = now[place][:2]
            assert heir not in [entry[0] for entry in then], f"{where}: {name} has lost its place"
            new_place = place
        assert new_kind in (kind, "POSITIONAL_OR_KEYWORD"), f"{where}: {name} is now {new_kind}"
        assert kind == "KEYWORD_ONLY" or new_place == place, f"{where}: {name} has moved"
        assert not default or new_default == default, f"{where}: {name} has another default"
    for name, (_, kind, default) in today.items():
        assert default or kind.startswith("VAR"), f"{where} now needs {name}"


@pytest.mark.parametrize("names", NAMES, ids=lambda path: path.parent.name)
def test_public_names_keep_their_parameters_members_and_fields(names):
    today = public_names.python_names()
    for name, then in load(names)["python"].items():
        assert name in today
        now = today[name]
        assert_takes_the_same_calls(now["parameters"], then["parameters"], name)
        for part in then.keys() - {"parameters"}:
            assert set(then[part]) <= set(now[part]), f"{name} has lost {part}"
        for member, parameters in then.get("members", {}).items():
            assert_takes_the_same_calls(now["members"][member], parameters, f"{name}.{member}")


def test_commands_keep_their_flags():
    then = {}
    for command, flags in (pair for names in NAMES for pair in load(names)["flags"].items()):
        then.setdefault(command, set()).update(flags)
    for command, now in zip(then, side_by_side(public_names.flags, then), strict=True):
        assert then[command] <= set(now), command


def test_a_stored_frame_batch_opens_whole(release):
    batch = FrameBatch.from_bytes((release / "batch.safetensors").read_bytes())
    assert (batch.indices, batch.times) == ([0, 9], [0.0, 0.9])
    pixels, encoded = batch.frames
    assert (pixels.shape, pixels[48, 24].tolist()) == ((96, 128, 3), [200, 30, 30])
    assert decode(encoded).frames[0, 48, 60].tolist() == pytest.approx([30, 218, 30], abs=4)


def test_stored_replies_and_stream_results_open_whole(release):
    for answer in load(release / "answers.json"):
        assert_holds(Prediction.from_dict(answer["reply"]).to_dict(), answer["reply"])
    lines = load(release / "stream.jsonl")
    assert_holds([Result.from_dict(line).to_dict() for line in lines], lines)


def test_an_old_archive_gives_its_transform(release):
    transform = load_transform(release / "store" / "colours.mar")
    now = transform(decode(release / "clip.mp4").frames[:1])
    np.testing.assert_allclose(now, np.load(release / "transformed.npy"), atol=0.02)


def test_old_archives_answer_as_before_with_no_server(release):
    def predict(answer):
        flags = (*answer["flags"], "--json", "--local", "--store", release / "store")
        return json.loads(run("predict", answer["name"], release / answer["file"], *flags))

    stored = load(release / "answers.json")
    one_each = {a["name"]: a for a in stored if "workflow" not in a["options"]}.values()
    assert_holds(side_by_side(predict, one_each), [answer["reply"] for answer in one_each])


def test_served_archives_answer_as_before(release, served, answers):
    with Client(served.url) as client:
        for answer in answers:
            now = client.predict(answer["name"], release / answer["file"], **answer["options"])
            assert_holds(now.to_dict(), answer["reply"], answer["name"])


def test_served_archives_stream_the_same_answers(release, served, answers):
    with Client(served.url) as client:
        for answer in (answer for answer in answers if answer["file"] == "clip.mp4"):
            # With no options `predict` takes the archive's two frames a second, and a stream all.
            options = answer["options"] or {"fps": 2}
            results = client.stream(answer["name"], str(release / "clip.mp4"), **options)
            now = [result.to_dict() for result in results]
            assert_holds(now, answer["reply"]["results"], answer["name"])


def test_an_old_archive_gets_todays_tracking_with_no_packing(release, served):
    video = encode_video(darting(), rate=30)
    with Client(served.url) as client:
        for name, workflow in ("bright_box", False), ("crops", True):
            rate = {"every": 1} if workflow else {}  # its own config asks for two frames a second
            reply = client.predict(name, video, workflow=workflow, lines="gate:0.5,0,0.5,1", **rate)
            assert reply.summary["lines"] == {"gate": {"left": 0, "right": 4}}


def test_stream_writes_its_files_as_before(release, served, tmp_path):
    def stream(out):
        outputs = ("--out", tmp_path / out, "--summary", tmp_path / f"{out}.json")
        run("stream", "colours", "clip.mp4", *outputs, "--url", served.url, cwd=release)

    def rows(folder):
        table = csv.DictReader((folder / "stream.csv").read_text().splitlines())
        return {(r["index"], r["label"]): r | {"score": float(r["score"])} for r in table}

    def counts(summary):
        """A summary with None for its timings and sizes, which differ from run to run."""
        if isinstance(summary, dict):
            return {k: None if k == "bytes_sent" else counts(v) for k, v in summary.items()}
        return None if isinstance(summary, float) else summary

    side_by_side(stream, ["stream.jsonl", "stream.csv"])
    assert_holds(load(tmp_path / "stream.jsonl"), load(release / "stream.jsonl"))
    assert_holds(rows(tmp_path), rows(release))
    summary = load(tmp_path / "stream.jsonl.json")
    assert_holds(counts(summary), counts(load(release / "summary.json")))


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="the stored paths go through /proc")
def test_eval_resumes_from_stored_results(release, served, tmp_path):
    header, *records = (release / "eval.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "results.jsonl").write_text("".join([header, *records[:-1]]))
    summary = evaluate(release, tmp_path, served.url)
    assert_holds(summary, load(release / "eval.json") | {"resumed": len(records) - 1})
    assert_holds(load(tmp_path / "out" / "results.jsonl"), load(release / "eval.jsonl"))
