"""Noticing a classifier that ends in a softmax of its own, which a second one would flatten."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ..config import ModelConfig
from ..runtimes import named
from .tasks.base import class_rows


def are_shares(scores: Tensor) -> bool:
    """Whether each row of [inputs, classes] is what a softmax gives, even one in bf16."""
    add_up = (scores.sum(1) - 1).abs().max() <= 5e-3
    return bool(scores.shape[1] > 1 and scores.min() >= 0 and add_up)


def ends_in_softmax(
    inference: Callable[[Tensor], object], config: ModelConfig, device: torch.device
) -> bool:
    """Whether the model's scores add up to 1 for both a dark and a bright input."""
    random = torch.Generator().manual_seed(0)
    clip = [config.clip_frames] if config.clip_frames else []
    shape = (2, *clip, 3, *(config.size or config.fit.scaled((224, 224))))
    pixels = torch.randint(128, shape, generator=random, dtype=torch.uint8)
    pixels[1] += 128
    scores = class_rows(named(inference(pixels.to(device))), len(pixels))
    return scores is not None and are_shares(scores)
