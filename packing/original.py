"""A model as its source gives it, before it is exported."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..handlers.config import ModelConfig, check_config
from ..handlers.config.presets import NO_CLASS
from ..handlers.runtimes import Runtime
from ..wire.batch import Pixels

_GEOMETRY = ("size", "resize", "max_side")


@dataclass(frozen=True, slots=True, kw_only=True)
class TextSide:
    """What an image-text model has for texts.

    Attributes:
        tower: Takes rows of tokens, and gives their embeddings.
        tokenizer: A `tokenizers.Tokenizer` that neither pads nor cuts.
        length: How many tokens a row has.
        scale: What the model multiplies a cosine by, to make a logit.
        bias: What it then adds.
        trial_prompts: Three texts to check it with.
    """

    tower: torch.nn.Module
    tokenizer: Any
    length: int
    scale: float
    bias: float
    trial_prompts: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Original:
    """A model that is to be packed: either a `module` to export, or a `file` that is ready to run.

    Attributes:
        runtime: The `file`, loaded.
        settings: The config that the source implies.
        preprocess: The library's own preprocessing, from frames [T, H, W, 3] to a batch.
        first_step: The part of that which `module` does itself, because no setting can.
        answer: The library's own answer for those frames, as the fields of a result.
        text: The text side, for an image-text model.
    """

    module: torch.nn.Module | None = None
    file: Path | None = None
    runtime: Runtime | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    preprocess: Callable[[Pixels], torch.Tensor] | None = None
    first_step: Callable[[torch.Tensor], torch.Tensor] = lambda batch: batch
    answer: Callable[[Pixels], dict[str, Any]] | None = None
    text: TextSide | None = None

    def config_with(self, settings: Mapping[str, Any]) -> ModelConfig:
        """The config that the source implies, with a user's `settings` in place of its own."""
        implied, given = self.settings, dict(settings)
        if "size" in given or ("resize" in given and "size" not in implied):
            implied = {key: value for key, value in implied.items() if key not in _GEOMETRY}
        own, labels = implied.get("labels", ()), check_config(given).get("labels")
        if labels and NO_CLASS in own and len(labels) == sum(name != NO_CLASS for name in own):
            # The user named only the real classes, so the spare ones keep their places.
            names = iter(labels)
            given["labels"] = [name if name == NO_CLASS else next(names) for name in own]
        return ModelConfig.parse(implied | given)
