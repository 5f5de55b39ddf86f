"""What transformers itself answers for a model, which `pack` checks its own answer against."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PIL import Image
from torch import Tensor

from ..handlers.model.tasks.base import Fields
from ..wire.batch import Pixels
from .huggingface_text import is_siglip
from .original import TextSide

Answer = Callable[[Pixels], Fields]


def _pipeline(name: str, model: Any, processor: Any, frames: Pixels, **options: Any) -> Any:
    import transformers

    parts = {"tokenizer": options.pop("tokenizer")} if "tokenizer" in options else {}
    kind = getattr(transformers, f"{name}Pipeline")
    pipeline = kind(model=model, image_processor=processor, device="cpu", **parts)
    return pipeline(Image.fromarray(frames[0]), **options)


def prompt_answer(model: Any, processor: Any, tokenizer: Any, text: TextSide) -> Answer:
    """The scores of the trial prompts."""
    options = {
        "tokenizer": tokenizer,
        "candidate_labels": list(text.trial_prompts),
        "hypothesis_template": "{}",
        "tokenizer_kwargs": {"max_length": text.length} if is_siglip(model) else {},
    }
    return lambda frames: {
        "labels": _pipeline("ZeroShotImageClassification", model, processor, frames, **options)
    }


def library_answer(
    model: Any, processor: Any, task: str, inputs: Callable[[Pixels], Any], pools: bool
) -> Answer:
    """The answer of the task's pipeline, or of the model's own forward where it has no pipeline.

    `inputs` gives the model's arguments for some frames. `pools` is False for a model whose
    pooling layer was never trained.
    """

    def classify(frames: Pixels) -> Fields:
        count = model.config.num_labels
        return {"labels": _pipeline("ImageClassification", model, processor, frames, top_k=count)}

    def detect(frames: Pixels) -> Fields:
        boxes = _pipeline("ObjectDetection", model, processor, frames, threshold=0)
        return {"boxes": [box | {"box": list(box["box"].values())} for box in boxes]}

    def embed(frames: Pixels) -> Fields:
        if hasattr(model, "get_image_features"):
            features = model.get_image_features(pixel_values=inputs(frames)["pixel_values"])
            return {"embedding": getattr(features, "pooler_output", features).flatten()}
        output = model(**inputs(frames))
        names = ["image_embeds", "video_embeds", *["pooler_output"] * pools]
        return next(({"embedding": output[n].flatten()} for n in names if n in output), {})

    def raw(frames: Pixels) -> Fields:
        output = model(**inputs(frames))
        return {"logits": output.logits[0]} if isinstance(output.get("logits"), Tensor) else {}

    def clip(frames: Pixels) -> Fields:
        # The pipeline for video reads only files, so this is its rule for the scores.
        logits, kind = model(**inputs(frames)).logits[0], model.config.problem_type
        alone = kind == "multi_label_classification" or len(logits) == 1
        scores = (
            logits if kind == "regression" else logits.sigmoid() if alone else logits.softmax(0)
        )
        pairs = enumerate(scores.tolist())
        names = model.config.id2label
        return {"labels": [{"label": names.get(i, str(i)), "score": s} for i, s in pairs]}

    return {"classify": classify, "detect": detect, "embed": embed, "raw": raw, "clip": clip}[task]
