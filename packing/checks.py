"""Checking that an archive will treat frames, and answer, as the model's own library does.

The two are checked apart. Scaling differs from a library's by a level here and there, so the
answer is checked on the library's own pixels, where it must agree closely.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.console import note
from ..common.errors import UserError
from ..handlers.archive import custom_class
from ..handlers.config import ModelConfig
from ..handlers.model.hooks import overrides
from ..handlers.model.sample import Sample
from ..handlers.model.tasks import find_task
from ..handlers.model.tasks.base import Fields
from ..handlers.runtimes import Outputs, named
from ..handlers.runtimes.comparison import agree
from ..wire import Options
from ..wire.batch import Pixels
from ..wire.errors import ConfigError
from .export import TOLERANCE, as_batch, trial_frames
from .original import Original

_HOOKS = {"preprocess", "inference", "postprocess"}
_GEOMETRY = {
    "size",
    "resize",
    "max_side",
    "crop_rounding",
    "interpolation",
    "antialias",
    "letterbox",
}
_FRAME = (360, 640)
# Two colours, each with unlike channels, tell a scale, an offset and the channels' order.
_COLOURS = ((230, 120, 20), (60, 10, 150))
_COMPARED = 20


def own_hooks(handler: Path) -> set[str]:
    """The hooks that a user's handler file overrides."""
    try:
        kind = custom_class(handler)
    except Exception:  # the archive's test run says what is wrong with it
        return _HOOKS
    return {hook for hook in _HOOKS if overrides(kind, hook)}


def check_preprocessing(
    original: Original, config: ModelConfig, given: Collection[str] = ()
) -> None:
    """Refuse preprocessing that differs from the library's where the user did not ask for that.

    `given` names the settings of the user's config. A difference that they make gets a note.
    """
    if _same_pixels(original, config):
        return
    implied = _implied(original)
    knows_colours = _same_colours(original, implied or config)
    if not knows_colours and not _same_colours(original, config):
        raise UserError(
            "this model's library gives it other colour values than mean, std and the order of "
            "the channels do here; set those with --config, or give your own preprocess with "
            "--handler"
        )
    knows_geometry = implied and _same_pixels(original, implied)
    if not knows_geometry and not _GEOMETRY.intersection(given):
        raise UserError(
            "this model's preprocessing is not a resize, a centre crop and a normalisation; "
            "give a size to use instead with --config, or your own preprocess with --handler"
        )
    what = "scaled or cropped" if _same_colours(original, config) else "normalised"
    note(f"note: with this config, frames are not {what} as the model's own library does it")


def _implied(original: Original) -> ModelConfig | None:
    try:
        return ModelConfig.parse(original.settings)
    except ConfigError:
        return None


def _same_pixels(original: Original, config: ModelConfig) -> bool:
    assert original.preprocess
    frames = trial_frames(config.clip_frames or 1, _FRAME)
    expected, found = original.preprocess(frames), original.first_step(as_batch(frames, config))
    # Rounding differs by a level here and there. A crop that is one pixel off is about 0.04.
    return found.shape == expected.shape and bool(
        (found - expected).abs().mean() <= 0.02 * expected.std()
    )


def _same_colours(original: Original, config: ModelConfig) -> bool:
    """Whether plain frames come out alike in the middle, however they are scaled or padded."""
    assert original.preprocess
    shape = (config.clip_frames or 1, _FRAME[0], _FRAME[0], 3)
    frames = [np.full(shape, colour, np.uint8) for colour in _COLOURS]

    def middles(preprocess: Callable[[Pixels], Tensor]) -> Outputs:
        def middle(batch: Tensor) -> Tensor:
            axes = zip(config.layout, batch.shape, strict=False)
            return batch[tuple(slice(None) if name == "C" else n // 2 for name, n in axes)]

        return named(torch.stack([middle(preprocess(each)) for each in frames]))

    return agree(middles(original.preprocess), middles(lambda each: as_batch(each, config)), 0.01)


def check_answer(original: Original, config: ModelConfig, folder: Path) -> None:
    """Refuse a model whose answer, as its task gives it, is not its library's.

    `folder` holds the files that the task loads. What a user's config changes on purpose, such as
    the labels, is left out of the comparison.
    """
    if not (original.answer and original.preprocess and original.module):
        return
    config = _implied(original) or config
    frames = trial_frames(config.clip_frames or 1, _FRAME)
    try:
        with torch.no_grad():
            expected = original.answer(frames)
    except Exception as error:
        note(f"note: the answer is not checked, because the library's own fails: {error!s:.200}")
        return
    task = find_task(config.task)(config)
    task.load(folder, torch.device("cpu"), torch.get_num_threads())
    batch = original.preprocess(frames)
    options = Options(
        top_k=_COMPARED,
        threshold=0 if "boxes" in expected else None,
        prompts=original.text.trial_prompts if original.text else None,
    )
    size, region = (batch.shape[-2], batch.shape[-1]), (0, 0, _FRAME[1], _FRAME[0])
    sample = Sample(index=0, time=None, size=size, region=region, options=options)
    with torch.no_grad():
        outputs = named(original.module.eval()(batch))
    found = task.answer({name: tensor[0] for name, tensor in outputs.items()}, sample)
    for name, value in expected.items():
        if name not in found or not _same_field(name, value, found[name]):
            raise UserError(
                f"the {name} that this model would serve differ from what its own library gives; "
                "pack it with `task: raw`, or wrap it in a module:factory that gives what you need"
            )


def _same_field(name: str, expected: Any, found: Any) -> bool:
    if name not in ("labels", "boxes"):
        return agree(named(torch.as_tensor(expected)), named(torch.as_tensor(found)), TOLERANCE)
    if not expected or not found:
        return not expected and not found
    # A library may cut its list off sooner, or give a box once for each of its labels.
    scores = [entry["score"] for entry in expected]
    listed = [found[0], *(entry for entry in found if entry["score"] > 1.01 * min(scores))]
    return _close(found[0]["score"], max(scores)) and all(
        any(_same_entry(theirs, ours) for theirs in expected) for ours in listed
    )


def _same_entry(theirs: Fields, ours: Fields) -> bool:
    if theirs["label"] != ours["label"] or not _close(theirs["score"], ours["score"]):
        return False
    # Their boxes are whole numbers, and may reach past the frame.
    return "box" not in theirs or np.allclose(
        np.clip(theirs["box"], 0, _FRAME[::-1] * 2), ours["box"], atol=1.5
    )


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=0.01, abs_tol=1e-12)


def check_normalisation_is_known(
    original: Original, config: ModelConfig, batch: Tensor, given: Collection[str], has_config: bool
) -> None:
    """Ask how a classifier's pixels are normalised, if neither its file nor a config says so."""
    is_known = "task" in original.settings or batch.dtype == torch.uint8
    if not original.file or is_known or {"mean", "std", "pixel_range"} & set(given):
        return
    if not has_config:
        raise UserError(
            f"{original.file} does not say how its pixels are normalised; give mean and std with "
            "--config. Most ImageNet models take `mean: [0.485, 0.456, 0.406]` and "
            "`std: [0.229, 0.224, 0.225]`. For pixels from 0 to 1 as they are, give "
            "`pixel_range: 1`"
        )
    note(f"note: the config gives no mean or std, so the model gets {config.channels} from 0 to 1")
