"""Tuning real models on real video."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch

from framelane.common.errors import UserError
from framelane.handlers.model.tuning import Tuning
from framelane.handlers.runtimes import Runtime
from framelane.handlers.runtimes.openvino_runtime import OpenVinoRuntime
from framelane.handlers.unpacking import unpack
from framelane.packing.build_folder import build_folder
from framelane.scripts.commands.tune import tune
from framelane.tuning.footage import find_footage, read_inputs, split
from framelane.tuning.repack import unpack_untuned, write_tuned
from framelane.tuning.trials import Judge
from support.videos import encode_video, jpeg, numbered

RELEASED = Path(__file__).parents[1] / "compatibility" / "0.1.0" / "store"


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "store")


def without(monkeypatch, *features):
    """State what the processor lacks. It is taken to have the rest."""
    monkeypatch.setattr(OpenVinoRuntime, "features", lambda: {"bf16", "int8", "vnni"} - {*features})


def tried(folder, model, video, agreement=0.99):
    judge = Judge(model, *split(read_inputs(model, [video], 90)), agreement)
    return {(c.tuning.runtime, c.tuning.precision): c for c in judge.candidates(folder, 1)}


def top_labels(ask, pipeline, video):
    reply = ask(pipeline, video.read_bytes(), "every=1")
    return [result["labels"][0]["label"] for result in reply["results"]]


def test_an_archive_of_the_first_release_is_tuned_through_its_own_handler(
    released, videos, load, ask, tmp_path, capsys, monkeypatch
):
    without(monkeypatch, "bf16", "int8")
    archive = released / "left_half.mar"
    before = archive.read_bytes()
    tune("left_half", [videos[0]], released, frames=12, as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["precision"], found["agreement"], found["measure"]) == ("fp32", 1, "top label")
    assert found["speedup"] >= 1
    assert found["frames"] == {"calibrated": 4, "judged": 8}
    verdicts = {(c["runtime"], c["precision"]): c["verdict"] for c in found["candidates"]}
    assert verdicts["openvino", "bf16"] == "this processor has no bf16"
    assert [c["verdict"] for c in found["candidates"]].count("chosen") == 1

    assert (released / "left_half.mar.old").read_bytes() == before
    unpack(archive, tmp_path / "tuned")
    unpack(RELEASED / archive.name, tmp_path / "untuned")
    assert (tmp_path / "tuned/framelane/handlers/model/tuning.py").exists()
    tuned, untuned = load(tmp_path / "tuned"), load(tmp_path / "untuned")
    facts = ask(tuned)["tuning"]
    assert (facts["runtime"], facts["fallback"]) == (found["runtime"], None)
    assert top_labels(ask, tuned, videos[0]) == top_labels(ask, untuned, videos[0])


class Rounded(Runtime):
    """Stands in for bf16 on any processor, with an error in the outputs that changes labels."""

    def __init__(self, runtime):
        self._runtime = runtime

    def run(self, batch):
        return {name: (x * 4).round() / 4 for name, x in self._runtime(batch).items()}


def test_lower_precisions_keep_the_top_labels_of_another_video(
    network, videos, load, ask, monkeypatch
):
    without(monkeypatch)
    real = OpenVinoRuntime.open

    def open_stated(folder, threads, precision):
        is_real = precision != "bf16"
        return real(folder, threads, precision) if is_real else Rounded(real(folder, 1, "fp32"))

    monkeypatch.setattr(OpenVinoRuntime, "open", open_stated)
    pipeline = load(network)
    expected = top_labels(ask, pipeline, videos[1])
    candidates = tried(network, pipeline.model, videos[0])

    def agreement(tuning):
        tuning.write(network)
        tuned = load(network)
        assert ask(tuned)["tuning"]["fallback"] is None
        found = top_labels(ask, tuned, videos[1])
        return sum(a == b for a, b in zip(expected, found, strict=True)) / len(expected)

    assert agreement(Tuning(runtime="openvino", precision="bf16")) < 0.98
    for precision in ("bf16", "int8"):
        candidate = candidates["openvino", precision]
        assert candidate.refusal is None
        assert candidate.repeated < 1
        assert precision in candidate.tuning.needs
        assert agreement(candidate.tuning) >= 0.98

    without(monkeypatch, "int8")
    lenient = tried(network, pipeline.model, videos[0], agreement=0.5)["openvino", "bf16"]
    assert (lenient.refusal, lenient.tuning.margin) == (None, None)


def test_a_runtime_that_fails_or_mixes_up_a_chunk_is_refused(network, videos, load, monkeypatch):
    without(monkeypatch, "bf16", "int8")
    model, run = load(network).model, OpenVinoRuntime.run
    monkeypatch.setattr(OpenVinoRuntime, "run", lambda self, batch: run(self, batch.flip(0)))
    assert tried(network, model, videos[0])["openvino", "fp32"].refusal == "it agrees too little"
    monkeypatch.setattr(OpenVinoRuntime, "run", lambda self, batch: run(self, batch[0]))
    assert "it fails" in tried(network, model, videos[0])["openvino", "fp32"].refusal


@pytest.mark.parametrize("name", ["motion", "bright_box"])
def test_clips_and_boxes_are_judged(name, released, load, tmp_path, monkeypatch):
    without(monkeypatch, "bf16", "int8")
    video = tmp_path / "video.mp4"
    video.write_bytes(encode_video(numbered(n) for n in range(30)))
    unpack_untuned(released / f"{name}.mar", tmp_path / name)
    (tmp_path / name / "model.pt2").unlink()  # it takes seconds to load
    candidate = tried(tmp_path / name, load(tmp_path / name).model, video)["openvino", "fp32"]
    assert (candidate.agreement, candidate.refusal) == (1, None)


def test_footage_in_which_nothing_is_found_proves_nothing(released, load, tmp_path, monkeypatch):
    without(monkeypatch)
    folder, video = tmp_path / "bright_box", tmp_path / "dark.mp4"
    video.write_bytes(encode_video(numbered(n) // 4 for n in range(9)))
    unpack_untuned(released / "bright_box.mar", folder)
    (folder / "model.pt2").unlink()
    assert "finds nothing" in tried(folder, load(folder).model, video)["openvino", "int8"].refusal


def test_tuning_again_starts_from_the_model_as_it_was_packed(released, tmp_path):
    with build_folder() as build:
        kept = unpack_untuned(released / "colours.mar", build.content)
        for name in ("model.int8.xml", "model.int8.bin"):
            (build.content / name).write_text("calibrated")
        tuned = write_tuned(build, kept, Tuning(runtime="openvino", precision="int8"), "colours")
        with zipfile.ZipFile(tuned) as files:
            assert {"model.int8.xml", "model.int8.bin", "tuning.json"} <= set(files.namelist())
            assert b"openvino" in files.read("requirements.txt")
            assert b"import openvino" not in files.read("handler.py")
        assert unpack_untuned(tuned, tmp_path / "again") == kept


def test_every_source_is_read_and_neighbours_stay_on_one_side(network, videos, load, tmp_path):
    folder = tmp_path / "mixed"
    folder.mkdir()
    shutil.copy(videos[0], folder)
    for n in range(3):
        (folder / f"{n}.jpg").write_bytes(jpeg(numbered(n)))
    (folder / "3.jpg").write_bytes(b"\xff\xd8\xff broken")
    warnings = []
    inputs = read_inputs(load(network).model, find_footage([folder]), 90, warnings.append)
    indices = [each.sample.index for each in inputs]
    assert (indices[0], indices[44], indices[45:]) == (0, 89, [0, 1, 2])
    assert all(each.views[0].dtype == torch.uint8 for each in inputs)
    assert "left out 1 that cannot be read" in warnings[0]
    calibration, judged = split(range(48))
    assert calibration == [n for start in (4, 16, 28, 40) for n in range(start, start + 4)]
    assert judged == sorted(set(range(48)) - set(calibration))


OWN_RUNTIME = """
from framelane.handlers import Handler
class Own(Handler):
    def inference(self, batch):
        return batch.float().mean((2, 3))
"""


@pytest.mark.parametrize(
    ("name", "footage", "settings", "message"),
    [
        ("colour", "short.mp4", {}, "there is no colour.mar .* did you mean .*colours"),
        ("crops", "short.mp4", {}, "is a workflow"),
        ("crops-decode", "short.mp4", {}, "holds no model"),
        ("colours", "short.mp4", {"agreement": 99}, "must be from 0 to 1"),
        ("colours", "short.mp4", {}, "at least 6 frames, and the footage gives 3"),
        ("colours", "notes.txt", {}, "notes.txt: "),
        ("colours", "store", {}, "no video or image in"),
        ("own", "short.mp4", {}, "nothing to tune"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(name, footage, settings, message, released):
    (released.parent / "short.mp4").write_bytes(encode_video(numbered(n) for n in range(3)))
    (released.parent / "notes.txt").write_text("These are no frames.")
    with zipfile.ZipFile(shutil.copy(released / "colours.mar", released / "own.mar"), "a") as own:
        own.writestr("custom_handler.py", OWN_RUNTIME)
    before = {path: path.read_bytes() for path in released.iterdir()}
    with pytest.raises(UserError, match=message):
        tune(name, [released.parent / footage], released, **settings)
    assert {path: path.read_bytes() for path in released.iterdir()} == before
