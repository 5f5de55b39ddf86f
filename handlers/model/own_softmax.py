"""Noticing a classifier that ends in a softmax of its own, which a second one would flatten."""

from __future__ import annotations

import torch
from torch import Tensor

from ..runtimes import Runtime
from .tasks.base import class_rows
from .transform import Transform


def are_shares(scores: Tensor) -> bool:
    """Whether each row of [inputs, classes] is what a softmax gives, even one in bf16."""
    add_up = (scores.sum(1) - 1).abs().max() <= 5e-3
    return bool(scores.shape[1] > 1 and scores.min() >= 0 and add_up)


def ends_in_softmax(runtime: Runtime, transform: Transform, device: torch.device) -> bool:
    """Whether the model's scores add up to 1 for both a dark and a bright input."""
    config, random = transform.config, torch.Generator().manual_seed(0)
    clip = [config.clip_frames] if config.clip_frames else []
    shape = (2, *clip, 3, *(config.size or config.fit.scaled((224, 224))))
    pixels = torch.randint(128, shape, generator=random, dtype=torch.uint8)
    pixels[1] += 128
    prepare = transform.arrange if runtime.dtype == torch.uint8 else transform.finish
    scores = class_rows(runtime(prepare(pixels.to(device))), len(pixels))
    return scores is not None and are_shares(scores)
