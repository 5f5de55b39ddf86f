"""The text side of an image-text model: its tokenizer, its text tower, and a cache."""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...wire import InputError
from ...wire.errors import ConfigError, brief
from ..runtimes import load_runtime

# The folder of an archive that holds the text side, and its files besides the tower.
FOLDER, TOKENIZER, SETTINGS = "text", "tokenizer.json", "settings.json"
VERSION = 1
# What fills a row after a text's last token. The tower puts its own padding token there.
PADDING = -1

_CACHED_TEXTS = 4096
_CHUNK = 16
# No token is this long, so a text with more characters for each place is refused unread.
_TOKEN_CHARACTERS = 100


class TextEncoder:
    """Turns texts into embeddings, and remembers those that were used last.

    Attributes:
        length: The most tokens that a text may have.
        scale: What the model multiplies a cosine by, to make a logit.
        bias: What it then adds.
    """

    def __init__(self, folder: Path, device: torch.device, threads: int) -> None:
        from tokenizers import Tokenizer

        settings = json.loads((folder / SETTINGS).read_bytes())
        if settings["version"] > VERSION:
            raise ConfigError(
                f"the text side has version {settings['version']}, and this Framelane reads up to "
                f"{VERSION}; upgrade"
            )
        self.length: int = settings["length"]
        self.scale: float = settings["scale"]
        self.bias: float = settings["bias"]
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tower, self._device = load_runtime(folder, threads, device), device
        self._cache: OrderedDict[str, Tensor] = OrderedDict()

    def embed(self, texts: Sequence[str]) -> Tensor:
        """One row for each text, on the CPU. A text that is too long raises InputError."""
        rows = {text: self._cache[text] for text in texts if text in self._cache}
        new = [text for text in dict.fromkeys(texts) if text not in rows]
        if new:
            tokens = torch.tensor([self._tokens(text) for text in new], device=self._device)
            made = [next(iter(self._tower(part).values())) for part in tokens.split(_CHUNK)]
            # Each row is copied, or one that stays in the cache would keep the others alive.
            rows |= zip(new, map(torch.clone, torch.cat(made).float().cpu()), strict=True)
        for text, row in rows.items():
            self._cache[text] = row
            self._cache.move_to_end(text)
        while len(self._cache) > _CACHED_TEXTS:
            self._cache.popitem(last=False)
        return torch.stack([rows[text] for text in texts])

    def _tokens(self, text: str) -> list[int]:
        size = f"{len(text)} characters"
        if len(text) <= self.length * _TOKEN_CHARACTERS:
            try:
                tokens: list[int] = self._tokenizer.encode(text).ids
            except TypeError:  # JSON can hold half of a surrogate pair
                message = f"the prompt {brief(text)} is not valid Unicode; send it as UTF-8"
                raise InputError("bad_option", message) from None
            if len(tokens) <= self.length:
                return tokens + [PADDING] * (self.length - len(tokens))
            size = f"{len(tokens)} tokens"
        raise InputError(
            "bad_option",
            f"the prompt {brief(text)} has {size}, and this model reads {self.length} tokens; "
            "shorten it",
        )
