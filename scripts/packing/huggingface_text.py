"""The text side of a Hugging Face image-text model."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...handlers.model.text_encoder import PADDING, TOKENIZER
from .original import TextSide

# SigLIP was trained on texts padded to this length, and reads the last place of the row.
_SIGLIP_LENGTH = 64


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
    return all(hasattr(model, name) for name in ("get_text_features", "logit_scale"))


def is_siglip(model: Any) -> bool:
    return "siglip" in model.config.model_type


def load_tokenizers(source: str) -> tuple[Any, Any] | None:
    """The library's tokenizer and its form for the archive, or None if the source has none."""
    import transformers
    from tokenizers import Tokenizer

    try:
        own = transformers.AutoTokenizer.from_pretrained(source)
    except (ImportError, OSError, ValueError, TypeError):  # SigLIP's needs sentencepiece
        own = None
    if hasattr(own, "backend_tokenizer"):
        fast = own
    elif transformers.utils.cached_file(
        source, TOKENIZER, _raise_exceptions_for_missing_entries=False
    ):
        fast = transformers.PreTrainedTokenizerFast.from_pretrained(source)
    else:
        return None
    # Where a folder has no tokenizer, transformers makes one that knows only its special tokens.
    if len(fast) <= len(fast.all_special_ids):
        return None
    plain = Tokenizer.from_str(fast.backend_tokenizer.to_str())
    plain.no_padding()
    plain.no_truncation()
    return fast if own is None else own, plain


def text_side(model: Any, tokenizer: Any, plain: Any) -> TextSide:
    """`tokenizer` and `plain` are what `load_tokenizers` gave."""
    config = model.config.text_config
    # Models of RoBERTa's kind start to count places after their padding token's number.
    skipped = config.pad_token_id + 1 if config.model_type.startswith("altclip") else 0
    length = min(config.max_position_embeddings - skipped, tokenizer.model_max_length)
    bias = getattr(model, "logit_bias", None)
    return TextSide(
        tower=_TextTower(model, tokenizer).eval(),
        tokenizer=plain,
        length=min(length, _SIGLIP_LENGTH) if is_siglip(model) else length,
        scale=model.logit_scale.exp().item(),
        bias=0.0 if bias is None else bias.item(),
    )
