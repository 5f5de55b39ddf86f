"""Noticing that a file has been saved, and waiting until it is whole."""

from __future__ import annotations

import time
from pathlib import Path

# An editor may empty, write and rename in steps, so a change must have stood for this long.
SETTLE_SECONDS = 0.75
# What is only the start of the earlier file may be a copy that has stalled, so it waits longer.
CUT_SHORT_SECONDS = 5.0


class SavedFile:
    """A file that may be saved again. It goes by the content, so a rename or a new link counts too.

    Args:
        path: The file, whose present content is taken as known.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_file = path.is_file()  # a pipe can be read only once
        self._known = self._latest = self._read()
        self._changed_at = time.monotonic()

    def was_saved(self) -> bool:
        """Whether it has a new content that has stopped changing. This is true once for each."""
        content, now = self._read(), time.monotonic()
        if content != self._latest:
            self._latest, self._changed_at = content, now
        is_cut_short = bool(content and self._known and self._known.startswith(content))
        wait = CUT_SHORT_SECONDS if is_cut_short else SETTLE_SECONDS
        if content == self._known or now - self._changed_at < wait:
            return False
        self._known = content
        return True

    def has_moved_on(self) -> bool:
        """Whether it changed again since `was_saved`, so that what was read may be half of it."""
        if self._read() == self._known:
            return False
        self._known = b""
        return True

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes() if self._is_file else None
        except OSError:
            return None
