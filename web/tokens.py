"""Named tokens, which outlast restarts. Their file holds only a hash of each."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from ..common.console import note
from ..common.errors import UserError
from ..common.output_files import OutputFiles
from ..common.stamps import stamp_of
from ..common.text_files import read_text
from ..wire import InputError

DEFAULT_TOKENS = Path("tokens.json")
_VERSION = 1

# For each name, the token's "sha256" and when it was "added".
Entries = dict[str, dict[str, str]]


def new_token() -> tuple[str, dict[str, str]]:
    """A token and its entry. It has 192 random bits, so a plain hash cannot be reversed."""
    token = f"fl_{secrets.token_hex(24)}"
    return token, {"sha256": _hash(token), "added": datetime.now(UTC).isoformat("T", "seconds")}


def read_tokens(path: Path) -> Entries:
    """The entries of a token file. One that is missing or empty has none."""
    text = read_text(path) if path.exists() else ""
    if not text.strip():
        return {}
    try:
        fields = json.loads(text)
        if fields["version"] > _VERSION:
            raise UserError(f"{path} was written by a later Framelane; upgrade to read it")
        return {
            name: {"sha256": str(entry["sha256"]), "added": str(entry.get("added", ""))}
            for name, entry in fields["tokens"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(
            f"{path} is not a file that `framelane token add` wrote; mend it, or name another "
            "with --tokens"
        ) from None


@contextmanager
def editing_tokens(path: Path) -> Iterator[Entries]:
    """The entries, to change in place. Other edits wait, and a reader never sees half a file."""
    import fcntl  # not on Windows, where only the client's commands run

    file = OutputFiles().add(path, "--tokens")
    folder = os.open(file.target.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        entries = read_tokens(path)
        yield entries
        text = json.dumps({"version": _VERSION, "tokens": entries}, indent=2, ensure_ascii=False)
        # No copy is kept, since putting one back would revive a token that was removed.
        file.write(f"{text}\n".encode(), private=True, keep=False)
    finally:
        os.close(folder)


class NamedTokens:
    """The tokens in a file, as a server sees them. A change counts from the next request."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = stamp_of([path])
        self._names = self._read()

    def name_of(self, token: str) -> str | None:
        """The name that `token` was added under, or None if it is not one of them."""
        if (stamp := stamp_of([self.path])) != self._stamp:
            self._stamp = stamp
            try:
                self._names = self._read()
            except (UserError, InputError, OSError) as error:
                note(f"The tokens stay as they were: {error}")
        return self._names.get(_hash(token))

    def _read(self) -> dict[str, str]:
        return {entry["sha256"]: name for name, entry in read_tokens(self.path).items()}


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
