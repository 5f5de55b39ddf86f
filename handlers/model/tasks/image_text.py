"""The task that scores the caller's own texts against each frame."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ....wire import InputError, Options
from ....wire.errors import ConfigError
from ...runtimes import Outputs
from ..classes import chosen_classes
from ..sample import Sample
from ..text_encoder import FOLDER, TextEncoder
from .base import Fields, Task, main_output, short_score, stack_views
from .embed import short_numbers

_CACHED_LISTS = 16


class ImageText(Task):
    """A model such as SigLIP or CLIP, whose embeddings of frames and of texts can be compared.

    With `prompts` it gives labels, which are those texts. Without them it gives the embedding.
    """

    takes = ("frames",)
    reads = ("prompts", "classes", "top_k", "threshold", "views")
    gives = ("labels", "embedding")

    def load(self, folder: Path, device: torch.device, threads: int) -> None:
        if not (folder / FOLDER).is_dir():
            raise ConfigError(
                "the task image_text needs a Hugging Face model with a text tower and a "
                "tokenizer, such as SigLIP or CLIP; for this one, use `task: embed`"
            )
        self._texts = texts = TextEncoder(folder / FOLDER, device, threads)

        @functools.lru_cache(_CACHED_LISTS)
        def directions(prompts: tuple[str, ...]) -> Tensor:
            return normalize(texts.embed(prompts), dim=-1)

        self._directions = directions

    def check_options(self, options: Options) -> None:
        if not options.prompts:
            for name in ("classes", "segments"):
                if getattr(options, name):
                    message = f"{name} works on labels, and this model's are its prompts"
                    raise InputError("bad_option", f"{message}; give some, as prompts=a cat|a dog")
            return
        chosen_classes(options.classes, options.prompts)
        self._directions(options.prompts)

    def embed_texts(self, texts: Sequence[str]) -> list[list[float]]:
        return [short_numbers(row) for row in self._texts.embed(texts)]

    def average(self, views: Sequence[Outputs]) -> Outputs:
        """Every view is kept, because it is their scores that are averaged."""
        return {"output": stack_views(views)}

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        views, options = torch.atleast_2d(main_output(outputs)), sample.options
        if not options.prompts:
            return {"embedding": short_numbers(views.mean(0))}
        cosines = normalize(views, dim=-1) @ self._directions(options.prompts).T
        scores = self.activate(cosines * self._texts.scale + self._texts.bias).mean(0)
        ranked, numbers = scores.sort(descending=True, stable=True)
        wanted = set(options.classes or ())
        labels = [
            {"label": options.prompts[number], "score": short_score(score)}
            for score, number in zip(ranked.tolist(), numbers.tolist(), strict=True)
            # NaN stays, to be reported.
            if options.threshold is None or not score < options.threshold
            if not wanted or options.prompts[number] in wanted
        ]
        return {"labels": labels[: options.top_k]}
