"""The text side of a Hugging Face image-text model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..handlers.model.text_encoder import PADDING, TOKENIZER
from .original import TextSide

# SigLIP was trained on texts padded to this length, and reads the last place of the row.
_SIGLIP_LENGTH = 64
# Tokenizers and padding differ in capitals, punctuation, other scripts and unequal lengths.
_TRIAL_PROMPTS = ("A Red car!", "the café/bar at night", "猫")


class _TextTower(torch.nn.Module):
    """Takes rows of tokens that end in PADDING, and gives their embeddings."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model, self.padding = model, tokenizer.pad_token_id or 0
        self.masks = "attention_mask" in tokenizer.model_input_names

    def forward(self, tokens: Tensor) -> Tensor:
        present = tokens != PADDING
        features = self.model.get_text_features(
            input_ids=torch.where(present, tokens, self.padding),
            attention_mask=present.long() if self.masks else None,
        )
        embeddings: Tensor = getattr(features, "pooler_output", features)
        return embeddings


def has_text_tower(model: Any) -> bool:
    config = getattr(model.config, "text_config", None)
    scores_texts = hasattr(model, "get_text_features") and hasattr(model, "logit_scale")
    return scores_texts and hasattr(config, "max_position_embeddings")


def is_siglip(model: Any) -> bool:
    return "siglip" in model.config.model_type


def load_tokenizers(source: str, model: Any) -> tuple[Any, Any] | None:
    """The library's tokenizer and its form for the archive, or None if the source has none."""
    import transformers
    from tokenizers import Regex, Tokenizer, normalizers
    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    def file(name: str) -> Any:
        find = transformers.utils.cached_file
        return find(source, name, _raise_exceptions_for_missing_entries=False)

    try:
        own = transformers.AutoTokenizer.from_pretrained(source)
    except (ImportError, OSError, ValueError, TypeError):  # SigLIP's needs sentencepiece
        own = None
    stated = get_tokenizer_config(source)
    if stated.get("tokenizer_class") == "SiglipTokenizer" and (pieces := file("spiece.model")):
        fast = _siglip_tokenizer(Path(pieces), stated)
    elif hasattr(own, "backend_tokenizer"):
        fast = own
    elif file(TOKENIZER):
        fast = transformers.PreTrainedTokenizerFast.from_pretrained(source)
    else:
        return None
    # Where a folder has no tokenizer, transformers makes one that knows only its special tokens.
    if len(fast) <= len(fast.all_special_ids):
        return None
    # SigLIP 2 was trained on lower-case text, but is published with Gemma's tokenizer, which keeps
    # capitals whatever its config says.
    if is_siglip(model) and stated.get("do_lower_case", True):
        rest = [step for step in [fast.backend_tokenizer.normalizer] if step is not None]
        # Python's `lower` gives a sigma that ends a word its own form, which Lowercase does not.
        final_sigma = normalizers.Replace(Regex(r"(?<=\p{L})\x{3a3}(?!\p{L})"), "\u03c2")
        steps = [final_sigma, normalizers.Lowercase(), *rest]
        fast.backend_tokenizer.normalizer = normalizers.Sequence(steps)
    plain = Tokenizer.from_str(fast.backend_tokenizer.to_str())
    plain.no_padding()
    plain.no_truncation()
    return fast if own is None else own, plain


def _siglip_tokenizer(pieces: Path, stated: dict[str, Any]) -> Any:
    """SigLIP's tokenizer, built from its SentencePiece file.

    A fine-tuned SigLIP is saved with no tokenizer.json. The one that Google publishes keeps
    `/`, `<` and `>`, which transformers removes along with all other punctuation.
    """
    import transformers
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers.convert_slow_tokenizer import import_protobuf

    saved = import_protobuf().ModelProto.FromString(pieces.read_bytes())
    vocabulary, trained = [(each.piece, each.score) for each in saved.pieces], saved.trainer_spec
    plain = Tokenizer(models.Unigram(vocabulary, trained.unk_id, trained.byte_fallback))
    table = saved.normalizer_spec.precompiled_charsmap
    plain.normalizer = normalizers.Sequence(
        [
            normalizers.Replace(Regex(r"[!-/:-@\[-`{-~]"), ""),  # ASCII's punctuation
            *([normalizers.Precompiled(table)] if table else []),
            normalizers.Replace(Regex(r"\s+"), " "),
            normalizers.Strip(),
        ]
    )
    plain.pre_tokenizer = pre_tokenizers.Metaspace()
    end = ("</s>", plain.token_to_id("</s>"))
    plain.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[end])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=plain,
        pad_token="</s>",
        model_max_length=stated.get("model_max_length", _SIGLIP_LENGTH),
        model_input_names=stated.get("model_input_names", ["input_ids", "attention_mask"]),
    )


def text_side(model: Any, tokenizer: Any, plain: Any) -> TextSide:
    """`tokenizer` and `plain` are what `load_tokenizers` gave."""
    config = model.config.text_config
    # Models of RoBERTa's kind start to count places after their padding token's number.
    skipped = config.pad_token_id + 1 if config.model_type.startswith("altclip") else 0
    length = min(config.max_position_embeddings - skipped, tokenizer.model_max_length)
    length = min(length, _SIGLIP_LENGTH) if is_siglip(model) else length
    bias = getattr(model, "logit_bias", None)

    def fitted(prompt: str) -> str:
        return prompt if len(plain.encode(prompt).ids) <= length else fitted(prompt[:-1])

    return TextSide(
        tower=_TextTower(model, tokenizer).eval(),
        tokenizer=plain,
        length=length,
        scale=model.logit_scale.exp().item(),
        bias=0.0 if bias is None else bias.item(),
        trial_prompts=tuple(map(fitted, _TRIAL_PROMPTS)),
    )
