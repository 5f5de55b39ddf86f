"""A classifier's scores come from one activation, and its normalisation is never guessed."""

import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
import torch

from framelane.common.errors import UserError
from framelane.handlers.config import ModelConfig
from framelane.packing.activation import with_own_activation
from framelane.packing.export import export
from framelane.packing.mar import pack_model
from framelane.packing.sources import find_original
from framelane.scripts.commands.pack import pack

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

RED = np.full((8, 8, 3), (255, 0, 0), np.uint8)
ONNX_ENDINGS = {
    "softmax": "output = Softmax(logits)",
    "log-softmax": "output = LogSoftmax(logits)",
    "sigmoid": "scores = Sigmoid(logits) output = Flatten(scores)",
    "small logits": "output = Flatten(means)",
    "hidden sigmoid": "scores = Sigmoid(logits) output = Mul(scores, scores)",
}


def onnx_file(folder, ending):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        colours (float[n, 3, 8, 8] frames) => (float[n, 3] output) {{
            means = ReduceMean<axes = [2, 3], keepdims = 0>(frames)
            five = Constant<value_float = 5.0>()
            logits = Mul(means, five)
            {ONNX_ENDINGS[ending]}
        }}""")
    onnx.save(model, folder / "own.onnx")
    return str(folder / "own.onnx")


class Colours(torch.nn.Module):
    def __init__(self, ending):
        super().__init__()
        self.ending = ending

    def forward(self, frames):
        return self.ending(5 * frames.mean((2, 3)))


def chosen(source, folder, **given):
    (folder / "content").mkdir(exist_ok=True)
    config = ModelConfig.parse({"size": 8} | given)
    trials = export(find_original(source, None, None), config, folder / "content", "gpu")
    return with_own_activation(config, trials, folder / "content", given).activation


@pytest.mark.parametrize(
    ("ending", "activation"),
    [
        ("softmax", "none"),
        ("sigmoid", "none"),
        ("log-softmax", "softmax"),
        ("small logits", "softmax"),
    ],
)
def test_an_onnx_model_gets_only_the_activation_that_it_lacks(tmp_path, ending, activation):
    assert chosen(onnx_file(tmp_path, ending), tmp_path) == activation


@pytest.mark.parametrize("file", ["own.pt", "own.pt2"])
@pytest.mark.parametrize(
    ("ending", "activation"),
    [
        (torch.nn.Softmax(1), "none"),
        (torch.nn.Sigmoid(), "none"),
        (torch.nn.LogSoftmax(1), "softmax"),
    ],
    ids=str,
)
def test_so_does_a_torch_model(tmp_path, file, ending, activation):
    model = Colours(ending)
    if file == "own.pt":
        torch.jit.script(model).save(tmp_path / file)
    else:
        torch.export.save(torch.export.export(model, (torch.zeros(2, 3, 8, 8),)), tmp_path / file)
    assert chosen(str(tmp_path / file), tmp_path) == activation


def test_outputs_that_may_be_scores_are_asked_about(tmp_path):
    source = onnx_file(tmp_path, "hidden sigmoid")
    with pytest.raises(UserError, match="activation: none"):
        chosen(source, tmp_path)
    assert chosen(source, tmp_path, activation="sigmoid") == "sigmoid"


def test_a_second_activation_is_refused(tmp_path):
    with pytest.raises(UserError, match="ends in a softmax of its own"):
        chosen(onnx_file(tmp_path, "softmax"), tmp_path, activation="softmax")


def test_an_archive_keeps_its_models_own_softmax_even_if_its_config_asks_for_another(tmp_path, run):
    archive = pack_model(onnx_file(tmp_path, "softmax"), "own", tmp_path, {"pixel_range": 1})
    with zipfile.ZipFile(archive) as new, zipfile.ZipFile(tmp_path / "old.mar", "w") as old:
        config = new.read("framelane.yaml").decode()
        assert "activation: none" in config
        old.writestr("framelane.yaml", config.replace("activation: none", "activation: softmax"))
        old.writestr("model.onnx", new.read("model.onnx"))
    for each in (archive, tmp_path / "old.mar"):
        [result] = run(each, [RED])
        assert result.labels[0].score == pytest.approx(np.exp(5) / (np.exp(5) + 2), abs=1e-4)


def test_a_classifiers_file_with_no_config_is_asked_for_its_normalisation(tmp_path):
    source, names = onnx_file(tmp_path, "log-softmax"), tmp_path / "names.txt"
    names.write_text("red\ngreen\nblue")
    for flags in ({}, {"labels": str(names)}):
        with pytest.raises(UserError, match="give mean and std with --config"):
            pack(source, store=tmp_path, **flags)
    assert not list(tmp_path.glob("*.mar"))
