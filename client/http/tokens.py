"""The token with which a command calls a server."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from ...common.errors import UserError
from ...common.text_files import read_text


def read_token(token: str | None, file: Path | None) -> str | None:
    """The token in `--token-file` if that was given, and else that of `--token` or its variable."""
    if file is None:
        return token
    text = read_text(file).strip()
    with suppress(ValueError, LookupError, TypeError):
        text = json.loads(text)["inference"]["key"]
    if len(text.split()) != 1 or text.startswith("{"):
        raise UserError(f"{file} must hold one token, as `framelane token add NAME` prints it")
    return text
