"""The key file, in which a server with auth on leaves its tokens."""

from __future__ import annotations

import hmac
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from ..common.console import note
from ..common.output_files import OutputFile, OutputFiles, head_of


class Keys:
    """The keys of one start, by kind: "inference", and on TorchServe "management" and "API"."""

    def __init__(self) -> None:
        self._keys: dict[str, tuple[str, datetime | None]] = {}

    def read(self, text: bytes) -> None:
        """Take the keys from `text`, the content of a key file."""
        self._keys = {
            kind: (entry["key"], datetime.fromisoformat(end) if end else None)
            for kind, entry in json.loads(text).items()
            for end in [entry.get("expiration time")]
        }

    def get(self, kind: str) -> str | None:
        return self._keys[kind][0] if kind in self._keys else None

    def admits(self, kind: str, token: str) -> bool:
        if kind not in self._keys:
            return False
        key, expires = self._keys[kind]
        is_current = expires is None or datetime.now(UTC) < expires
        return hmac.compare_digest(token.encode(), key.encode()) and is_current


def plan_key_file(path: Path, sources: Iterable[Path]) -> OutputFile:
    """Check that tokens can go to `path`, which must be none of the files that the server reads.

    The tokens of earlier starts no longer work, so only the last such file is kept.
    """
    return OutputFiles(sources, note).add(path, "--key-file", is_own=_holds_keys, history=False)


def _holds_keys(path: Path) -> bool:
    try:
        return "key" in json.loads(head_of(path))["inference"]
    except (ValueError, LookupError, TypeError):
        return False
