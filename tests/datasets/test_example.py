import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from framelane.handlers.config import ModelConfig
from framelane.handlers.model.transform import Transform
from support.server import free_ports

EXAMPLE = Path(__file__).parents[2] / "examples/moving_shapes.py"


def test_the_examples_clips_can_be_learned(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    example["write_clips"](tmp_path / "train", 4, seed=1)
    example["write_clips"](tmp_path / "shuffled", 4, seed=1, shuffled=True)
    plain, mixed = (
        np.stack([item["frames"] for item in example["ClipDataset"](tmp_path / name)]).astype(float)
        for name in ("train", "shuffled")
    )
    assert np.abs(plain.mean(axis=1) - mixed.mean(axis=1)).mean() < 3  # the same frames
    assert np.abs(np.diff(mixed, axis=1)).mean() > 1.1 * np.abs(np.diff(plain, axis=1)).mean()

    torch.manual_seed(0)
    model, transform = example["build"](), Transform(ModelConfig.parse(example["CONFIG"]))
    losses = example["train"](model, tmp_path / "train", transform, epochs=20)
    assert losses[-1] < 0.8 * losses[0]
    assert example["accuracy"](model, tmp_path / "train", transform) > 0.4


@pytest.mark.slow
def test_the_example_scores_the_same_served_and_guesses_on_shuffled_frames(tmp_path):
    command = [sys.executable, EXAMPLE, "--folder", tmp_path, "--port", str(free_ports())]
    lines = subprocess.check_output(command, text=True, cwd=tmp_path, timeout=900).splitlines()
    scores = {name: float(text.rstrip("%")) for name, text in (line.split(": ") for line in lines)}
    assert scores["served"] >= 95
    assert scores["served"] == pytest.approx(scores["offline"], abs=1)
    assert scores["shuffled"] < 40
