"""Writing a model's files, and the inputs and outputs that the archive is then checked against."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from ..common.console import progress
from ..common.errors import UserError
from ..handlers.config import ModelConfig
from ..handlers.model import text_encoder
from ..handlers.model.tasks import find_task
from ..handlers.model.transform import Transform
from ..handlers.runtimes import (
    RUNTIMES,
    Exportable,
    Outputs,
    Runtime,
    named,
    runtimes_in,
)
from ..handlers.runtimes.base import Way
from ..handlers.runtimes.comparison import Comparison, same_tensors
from ..handlers.runtimes.torch_runtime import TorchRuntime
from ..media.geometry import Size
from ..wire.batch import Pixels
from .build_folder import quiet
from .original import Original, TextSide

TOLERANCE = 2e-3
_CPU = torch.device("cpu")

Trial = tuple[Tensor, Outputs]


def trial_frames(count: int, size: Size) -> Pixels:
    """Smooth random colours: like a photograph, and the same on each run."""
    coarse = np.random.default_rng(0).integers(0, 256, (count, 9, 12, 3), np.uint8)
    return np.stack(
        [cv2.resize(c, size[::-1], interpolation=cv2.INTER_CUBIC) for c in coarse]
    ).astype(np.uint8)


def export(
    original: Original, config: ModelConfig, folder: Path, target: str | None = None
) -> list[Trial]:
    """Write the model into `folder`. Return batches, each with the original's output.

    With "cpu" or "gpu" as `target`, only the file that runs best there is kept.
    """
    batches = _batches(config)
    module = None if original.module is None else original.module.eval().cpu()
    if original.file and (runtime := original.runtime):
        runtime.store(original.file, folder)
        if runtime.dtype == torch.uint8:
            batches = [(batch.sigmoid() * 255).to(torch.uint8) for batch in batches]
        trials = _run(runtime, batches)
    else:
        assert module is not None
        trials = _run(lambda batch: named(module(batch)), batches)
    sized = not config.stride and (config.size or not isinstance(config.resize, int))
    model = Exportable(
        module=module,
        example=trials[0][0],
        free_axes=[0] if sized else [0, *map(config.layout.index, "HW")],
        output_names=list(trials[0][1]),
    )
    _write(model, trials, find_task(config.task)(config).same_answers, folder, target)
    return trials


def export_text(text: TextSide, folder: Path, target: str | None = None) -> None:
    """Write the text side into an archive's `folder`.

    A text's embedding is cached, so its speed does not call for a second copy of the tower.
    """
    folder /= text_encoder.FOLDER
    folder.mkdir()
    text.tokenizer.save(str(folder / text_encoder.TOKENIZER), pretty=False)
    settings = {"length": text.length, "scale": text.scale, "bias": text.bias}
    (folder / text_encoder.SETTINGS).write_text(
        json.dumps({"version": text_encoder.VERSION} | settings)
    )
    rows = torch.full((len(text.trial_prompts), text.length), text_encoder.PADDING)
    for row, prompt in zip(rows, text.trial_prompts, strict=True):
        tokens = text.tokenizer.encode(prompt).ids
        row[: len(tokens)] = torch.tensor(tokens)
    trials = _run(lambda batch: named(text.tower(batch)), [rows[:2].clone(), rows[2:]])
    model = Exportable(
        module=text.tower, example=trials[0][0], free_axes=[0], output_names=["output"]
    )
    _write(model, trials, same_tensors, folder, target or "cpu")


def _write(
    model: Exportable, trials: list[Trial], same: Comparison, folder: Path, target: str | None
) -> None:
    def rank(kind: type[Runtime]) -> int:
        return kind.gpu_rank if target == "gpu" else kind.cpu_rank

    for kind in (each for each in RUNTIMES if not each.only_when_tuned):
        held = runtimes_in(folder)
        if kind not in held and not (target and any(rank(other) < rank(kind) for other in held)):
            with _lengths_left_free(model.module if kind is TorchRuntime else None):
                ways = kind.ways_to_export(model, folder)
                any(_attempt(kind, way, folder, trials, same) for way in ways)
    if not runtimes_in(folder):
        raise UserError(
            "no export of this model gives the original's output; remove randomness, and Python "
            "control flow that depends on the data, from its forward"
        )
    if target:
        for kind in sorted(runtimes_in(folder), key=rank)[1:]:
            _remove(kind, folder)


def _remove(kind: type[Runtime], folder: Path) -> None:
    for file in (folder / kind.file, folder / f"{kind.file}.data"):
        file.unlink(missing_ok=True)


def as_batch(frames: Pixels, config: ModelConfig) -> Tensor:
    """The batch of one that the archive makes of a frame, or of a clip's frames."""
    batch = Transform(config)(frames)
    return batch[None] if config.clip_frames else batch


def _batches(config: ModelConfig) -> list[Tensor]:
    """Two sizes of batch and two shapes of frame, since an export can freeze either."""
    batches = []
    for count, size in ((2, (300, 400)), (1, (400, 240))):
        inputs = np.split(trial_frames(count * (config.clip_frames or 1), size), count)
        batches.append(torch.cat([as_batch(each, config) for each in inputs]).contiguous())
    return batches


def _run(model: Callable[[Tensor], Outputs], batches: list[Tensor]) -> list[Trial]:
    try:
        with torch.no_grad():
            return [(batch, model(batch)) for batch in batches]
    except Exception as error:
        raise UserError(
            f"the model fails on an input of shape {list(batches[0].shape)}: {str(error)[:300]}; "
            "check size, stride, layout and clip_frames in the config"
        ) from None


def _attempt(
    kind: type[Runtime], way: Way, folder: Path, trials: list[Trial], same: Comparison
) -> bool:
    """Export in one way. The file is kept only if it gives the original's output."""
    failure, write = way
    try:
        with quiet():
            write()
            runtime = kind(folder / kind.file, _CPU, torch.get_num_threads())
            if not all(same(batch, want, runtime(batch), TOLERANCE) for batch, want in trials):
                raise ValueError("its output differs from the original's")
    except Exception as error:
        _remove(kind, folder)
        reason = next(iter(str(error.__cause__ or error).strip().splitlines()), repr(error))
        progress.print(f"{failure}: {reason[:200]}")
        return False
    return True


@contextlib.contextmanager
def _lengths_left_free(module: torch.nn.Module | None) -> Iterator[None]:
    """Make `len(tensor)` mean `tensor.shape[0]` in the files that define a model.

    Python's `len` must give a plain number, so it freezes an export at the example's batch.
    RT-DETR and D-FINE use it.
    """

    def length(value: Any) -> int:
        return value.shape[0] if isinstance(value, Tensor) else len(value)

    names = {type(part).__module__ for part in module.modules()} if module is not None else set()
    files = [vars(sys.modules[n]) for n in names if n in sys.modules and not n.startswith("torch.")]
    files = [file for file in files if "len" not in file]
    for file in files:
        file["len"] = length
    try:
        yield
    finally:
        for file in files:
            del file["len"]
