import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from framelane.common.errors import UserError
from framelane.handlers.config import ModelConfig
from framelane.handlers.model.hooks import Model
from framelane.handlers.unpacking import unpack
from framelane.packing.checks import check_preprocessing
from framelane.packing.mar import pack_model
from framelane.packing.sources import find_original
from framelane.packing.trial import is_taken_to_stretch, misplaces_boxes
from support import models
from support.pictures import NAMES, photos, plain
from support.server import framelane

EXAMPLES = Path(__file__).parents[2] / "examples"
FRAMES = [plain(number) for number in range(3)]
COLOURS = {"size": 32, "labels": NAMES}


def labels(results):
    return [result.labels[0].label for result in results]


def files_in(archive):
    return set(zipfile.ZipFile(archive).namelist())


def test_an_archive_carries_code_weights_and_requirements(store):
    wanted = {"framelane/__init__.py", "model.onnx", "model.pt2", "framelane.yaml", "handler.py"}
    assert wanted <= files_in(store / "resnet18.mar")
    listed = zipfile.ZipFile(store / "resnet18.mar").read("requirements.txt").decode()
    assert "onnxruntime" in listed
    assert "framelane" not in listed
    assert "timm" not in listed


def test_a_pt2_with_a_fixed_batch_needs_no_size_and_takes_any_count(tmp_path, run):
    program = torch.export.export(models.Colours(), (torch.zeros(2, 3, 24, 40),))
    torch.export.save(program, tmp_path / "own.pt2")
    archive = pack_model(str(tmp_path / "own.pt2"), "own", tmp_path, {"labels": NAMES})
    assert labels(run(archive, FRAMES)) == NAMES


def test_an_onnx_file_gives_raw_tensors(store, tmp_path, run):
    zipfile.ZipFile(store / "colours.mar").extract("model.onnx", tmp_path)
    archive = pack_model(str(tmp_path / "model.onnx"), "raw", tmp_path, {"task": "raw"})
    outputs = np.stack([result.extra["output"] for result in run(archive, FRAMES)])
    assert outputs == pytest.approx(10 * np.stack(FRAMES).mean((1, 2)) / 255, abs=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_with_the_example_handler(tmp_path, run):
    torch.jit.script(models.Colours()).save(tmp_path / "own.pt")
    handler = EXAMPLES / "custom_handler.py"
    archive = pack_model(str(tmp_path / "own.pt"), "own", tmp_path, COLOURS, handler=handler)
    sure, unsure = run(archive, [plain(1), plain(1, 20)])
    assert sure.labels[0].label == "green"
    assert sure.extra["entropy"] < 0.1
    assert unsure.extra["entropy"] == pytest.approx(np.log(3), abs=0.001)


FACTORY = """
import torch

class Branching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(3, 3, bias=False)

    def forward(self, frames):
        if bool(frames.max() > 99):
            frames = frames / 255
        return self.mix(frames.mean((2, 3)))

class Noisy(torch.nn.Module):
    def forward(self, frames):
        return torch.rand_like(frames.mean((2, 3)))
"""


def test_a_factory_with_weights_that_will_not_export_runs_in_torch(tmp_path, run):
    (tmp_path / "branching.py").write_text(FACTORY)
    weights = tmp_path / "weights.safetensors"
    save_file({"mix.weight": torch.eye(3).flip(0)}, weights)
    source = f"{tmp_path / 'branching.py'}:Branching"
    archive = pack_model(source, "own", tmp_path, COLOURS, weights=weights)
    assert "model.onnx" not in files_in(archive)
    assert labels(run(archive, FRAMES)) == NAMES[::-1]


@pytest.mark.parametrize("saved", [torch.eye(3), [torch.eye(3)], torch.nn.Linear(3, 3)])
def test_weights_that_are_no_state_dict_are_named(tmp_path, saved):
    torch.save(saved, tmp_path / "own.pth")
    with pytest.raises(UserError, match=r"own\.pth is not a dict of tensors"):
        find_original("torch.nn:Identity", tmp_path / "own.pth", None)


def test_a_mismatch_is_refused(tmp_path):
    (tmp_path / "noisy.py").write_text(FACTORY)
    with pytest.raises(UserError, match="original's output"):
        pack_model(f"{tmp_path / 'noisy.py'}:Noisy", "own", tmp_path, COLOURS)


def test_a_pack_that_fails_its_test_run_leaves_the_old_archive_whole(store, tmp_path):
    zipfile.ZipFile(store / "colours.mar").extract("model.onnx", tmp_path)
    old = Path(shutil.copy(store / "motion.mar", tmp_path / "own.mar"))
    with pytest.raises(UserError, match="3 scores, but there are 2 labels"):
        pack_model(str(tmp_path / "model.onnx"), "own", tmp_path, {"labels": ["a", "b"]})
    assert old.read_bytes() == (store / "motion.mar").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"own.mar", "model.onnx"}


def test_a_mistake_gets_one_line(tmp_path):
    done = framelane("pack", tmp_path / "missing.onnx", "--store", tmp_path)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == f"error: there is no file {tmp_path / 'missing.onnx'}"
    assert "Traceback" not in done.stderr


def test_a_hugging_face_video_model_gives_its_eager_output(tmp_path, run):
    import transformers

    torch.manual_seed(0)
    config = transformers.VideoMAEConfig(
        image_size=32, patch_size=16, num_frames=4, hidden_size=16, num_hidden_layers=1,
        num_attention_heads=2, intermediate_size=16, initializer_range=0.3,
        id2label=dict(enumerate("abc")),
    )  # fmt: skip
    model = transformers.VideoMAEForVideoClassification(config).eval()
    processor = transformers.VideoMAEImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    model.save_pretrained(tmp_path / "folder")
    processor.save_pretrained(tmp_path / "folder")
    archive = pack_model(str(tmp_path / "folder"), "clips", tmp_path, {})

    def served(frames):
        [result] = run(archive, frames)
        return [label.score for label in sorted(result.labels, key=lambda label: label.label)]

    frames = [*photos((64, 96)), plain(0, size=(64, 96))]
    with torch.no_grad():
        eager = model(**processor(frames, return_tensors="pt")).logits.softmax(1)[0].tolist()
    assert served(frames) == pytest.approx(eager, abs=0.005)
    assert served(frames[::-1]) != pytest.approx(eager, abs=0.005)


def test_a_torchvision_video_model_brings_its_preprocessing_and_labels(tmp_path):
    from torchvision.models.video import mc3_18

    torch.save(mc3_18().state_dict(), tmp_path / "weights.pth")
    original = find_original("torchvision/mc3_18", tmp_path / "weights.pth", None)
    config = ModelConfig.parse(original.settings)
    check_preprocessing(original, config)
    assert (config.layout, config.size, config.labels[0]) == ("BCTHW", (112, 112), "abseiling")


STRETCHING = """
import cv2
import torch
from framelane.handlers import Handler

class Own(Handler):
    def preprocess(self, frame):
        return torch.from_numpy(cv2.resize(frame.pixels, self.config.size)).permute(2, 0, 1)
"""


def test_pack_notes_that_a_detectors_own_preprocess_is_taken_to_stretch(store, tmp_path, capsys):
    unpack(store / "bright_box.mar", tmp_path, "model.onnx")
    (tmp_path / "own.py").write_text(STRETCHING)
    source, settings = str(tmp_path / "model.onnx"), {"task": "detect"}
    pack_model(source, "own", tmp_path, settings, handler=tmp_path / "own.py")
    assert "taken to stretch" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("name", "preprocess", "is_noted"),
    [
        ("bright_box", lambda self, frame: torch.zeros(3, 8, 8), True),
        ("bright_box", lambda self, frame: (torch.zeros(3, 8, 8), (0, 0, 9, 9)), False),
        ("bright_box", lambda self, frame: Model.preprocess(self, frame) // 2, False),
        ("bright_box", Model.preprocess, False),
        ("colours", lambda self, frame: torch.zeros(3, 8, 8), False),
    ],
)
def test_the_note_is_only_for_boxes_of_an_unknown_region(
    name, preprocess, is_noted, store, tmp_path
):
    unpack(store / f"{name}.mar", tmp_path)
    model = type("Own", (Model,), {"preprocess": preprocess})()
    model.load(tmp_path, threads=1, device=torch.device("cpu"))
    assert is_taken_to_stretch(model, b"{}") == is_noted


def as_tensor(pixels):
    return torch.from_numpy(pixels[::4, ::4].copy()).permute(2, 0, 1)


def padded(pixels):
    return np.pad(pixels, ((0, 280), (0, 0), (0, 0)))


@pytest.mark.parametrize(
    ("preprocess", "is_wrong"),
    [
        (lambda self, frame: as_tensor(frame.pixels), False),
        (lambda self, frame: as_tensor(padded(frame.pixels)), True),
        (lambda self, frame: as_tensor(frame.pixels[:, 140:500]), True),
        (lambda self, frame: as_tensor(frame.pixels[:, ::-1]), True),
        (lambda self, frame: (as_tensor(padded(frame.pixels)), (0, 0, 640, 640)), False),
        (lambda self, f: Model.preprocess(self, replace(f, pixels=f.pixels[:, 250::-1])), False),
        (lambda self, f: Model.preprocess(self, replace(f, pixels=padded(f.pixels))), True),
    ],
)
def test_a_preprocess_that_would_misplace_boxes_is_found_out(preprocess, is_wrong, store, tmp_path):
    unpack(store / "bright_box.mar", tmp_path)
    model = type("Own", (Model,), {"preprocess": preprocess})()
    model.load(tmp_path, threads=1, device=torch.device("cpu"))
    assert misplaces_boxes(model) == is_wrong
