"""The key file, in which a server with auth on leaves its tokens."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from ...client.outputs.saving import OutputFile, OutputFiles, head_of
from ..common import note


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
