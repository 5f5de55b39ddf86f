"""Writing a model's files, and the inputs and outputs that the archive is then checked against."""

from __future__ import annotations

import contextlib
import io
import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from ...handlers.config import ModelConfig
from ...handlers.model.transform import Transform
from ...handlers.runtimes import (
    EXPORTED,
    ONNX,
    SCRIPTED,
    OnnxRuntime,
    Outputs,
    Runtime,
    TorchRuntime,
    named,
)
from ...handlers.runtimes.accelerate import agree
from ...media.geometry import Size
from ...wire.batch import Pixels
from ..common import UserError, progress
from .original import Original

TOLERANCE = 2e-3
_CPU = torch.device("cpu")

Trial = tuple[Tensor, Outputs]


def trial_frames(count: int, size: Size) -> Pixels:
    """Smooth random colours: like a photograph, and the same on each run."""
    coarse = np.random.default_rng(0).integers(0, 256, (count, 9, 12, 3), np.uint8)
    return np.stack(
        [cv2.resize(c, size[::-1], interpolation=cv2.INTER_CUBIC) for c in coarse]
    ).astype(np.uint8)


def check_preprocessing(original: Original, config: ModelConfig) -> None:
    assert original.preprocess
    frames = trial_frames(config.clip_frames or 1, (360, 640))
    theirs, ours = original.preprocess(frames), Transform(config)(frames)
    ours = ours[None] if config.clip_frames else ours
    # Rounding differs by a level here and there. A crop that is one pixel off is about 0.04.
    if ours.shape != theirs.shape or (ours - theirs).abs().mean() > 0.02 * theirs.std():
        raise UserError(
            "this model's preprocessing is not a resize, a centre crop and a normalisation; "
            "give size, mean and std with --config, or your own preprocess with --handler"
        )


def export(original: Original, config: ModelConfig, folder: Path) -> list[Trial]:
    """Write the model into `folder`. Return batches, each with the original's output."""
    batches = _batches(config)
    if original.file:
        runtime = _copy(original.file, folder)
        if runtime.dtype == torch.uint8:
            batches = [(batch.sigmoid() * 255).to(torch.uint8) for batch in batches]
        trials = _run(runtime, batches)
        if (folder / EXPORTED).exists():
            _to_onnx(torch.export.load(folder / EXPORTED), trials, folder)
        return trials
    assert original.module
    module = original.module.eval().cpu()
    trials = _run(lambda batch: named(module(batch)), batches)
    program = _to_program(module, config, trials, folder)
    if program:
        _to_onnx(program, trials, folder)
    else:
        _to_script(module, trials, folder)
    return trials


def _batches(config: ModelConfig) -> list[Tensor]:
    """Two sizes of batch and two shapes of frame, since an export can freeze either."""
    transform, length = Transform(config), config.clip_frames or 1
    batches = []
    for count, size in ((2, (300, 400)), (1, (400, 240))):
        frames = trial_frames(count * length, size)
        clips = [transform(clip) for clip in frames.reshape(count, length, *frames.shape[1:])]
        batches.append(
            (torch.stack(clips) if config.clip_frames else torch.cat(clips)).contiguous()
        )
    return batches


def _run(model: Callable[[Tensor], Outputs], batches: list[Tensor]) -> list[Trial]:
    try:
        with torch.no_grad():
            return [(batch, model(batch)) for batch in batches]
    except Exception as error:
        raise UserError(
            f"the model fails on an input of shape {list(batches[0].shape)}: {str(error)[:300]}; "
            "check size, layout and clip_frames in the config"
        ) from None


def _copy(file: Path, folder: Path) -> Runtime:
    if file.suffix.lower() != ".onnx":
        copy = shutil.copy(file, folder / (EXPORTED if file.suffix.lower() == ".pt2" else SCRIPTED))
        return TorchRuntime(Path(copy), _CPU)
    import onnx

    model = onnx.load(file)  # this brings in weights that lie in a file beside it
    apart = model.ByteSize() > 2**30
    onnx.save(model, folder / ONNX, save_as_external_data=apart, location=f"{ONNX}.data")
    return OnnxRuntime(file, torch.get_num_threads(), _CPU)


def _to_program(
    module: torch.nn.Module, config: ModelConfig, trials: list[Trial], folder: Path
) -> Any:
    free = (
        [0]
        if config.size or not isinstance(config.resize, int)
        else [0, *map(config.layout.index, "HW")]
    )

    def write() -> Any:
        shapes = (dict.fromkeys(free, torch.export.Dim.AUTO),)
        program = torch.export.export(module, (trials[0][0],), dynamic_shapes=shapes)
        program.example_inputs = None  # they would be stored as a pickle
        torch.export.save(program, folder / EXPORTED)
        _verify(TorchRuntime(folder / EXPORTED, _CPU), trials)
        return program

    return _attempt(write, folder, EXPORTED, "torch.export fails, so TorchScript is tried")


def _to_onnx(program: Any, trials: list[Trial], folder: Path) -> None:
    def write() -> None:
        batch, outputs = trials[0]
        made = torch.onnx.export(program, (batch,), output_names=list(outputs), verbose=False)
        assert made
        made.save(folder / ONNX)
        _verify(OnnxRuntime(folder / ONNX, torch.get_num_threads(), _CPU), trials)

    _attempt(write, folder, ONNX, "The model does not export to ONNX, so it will run in torch")


def _to_script(module: torch.nn.Module, trials: list[Trial], folder: Path) -> None:
    def write(make: Callable[[], Any]) -> bool:
        make().save(str(folder / SCRIPTED))
        _verify(TorchRuntime(folder / SCRIPTED, _CPU), trials)
        return True

    # Scripting keeps branches that depend on the data. Tracing takes more kinds of code.
    if not (
        _attempt(
            lambda: write(lambda: torch.jit.script(module)), folder, SCRIPTED, "Scripting fails"
        )
        or _attempt(
            lambda: write(lambda: torch.jit.trace(module, trials[0][0], strict=False)),
            folder,
            SCRIPTED,
            "Tracing fails",
        )
    ):
        raise UserError(
            "no export of this model gives the original's output; remove randomness, and Python "
            "control flow that depends on the data, from its forward"
        )


def _verify(runtime: Runtime, trials: list[Trial]) -> None:
    if not all(agree(expected, runtime(batch), TOLERANCE) for batch, expected in trials):
        raise ValueError("its output differs from the original's")


def _attempt(write: Callable[[], Any], folder: Path, name: str, failure: str) -> Any:
    try:
        with _quiet():
            return write()
    except Exception as error:
        for leftover in folder.glob(f"{name}*"):
            leftover.unlink()
        reason = next(iter(str(error.__cause__ or error).strip().splitlines()), repr(error))
        progress.print(f"{failure}: {reason[:200]}")
        return None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters print pages of their own when they fail, and warn when they do not."""
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(logging.NOTSET)
