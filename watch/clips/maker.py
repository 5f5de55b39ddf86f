"""The thread that turns each clip's packets into its MP4."""

from __future__ import annotations

import threading
from pathlib import Path
from queue import SimpleQueue

import av

from ...client.log import log
from ..store.files import DRAFT, SPOOL, MediaFiles
from .mp4 import write_mp4


class ClipMaker:
    """Makes the clips of all cameras, one at a time. It starts with those that a stop cut short.

    Args:
        folder: Where the clips go, in a folder for each day.
        files: The list of files that may be deleted, which they are added to.
    """

    def __init__(self, folder: Path, files: MediaFiles) -> None:
        self.folder, self.files = folder, files
        self._waiting: SimpleQueue[Path | None] = SimpleQueue()
        for spool in sorted(folder.glob(f"*/*{SPOOL}")):
            self.make(spool.with_suffix(".mp4"))
        self._thread = threading.Thread(target=self._run, name="framelane-clips", daemon=True)
        self._thread.start()

    def make(self, clip: Path) -> None:
        """Make `clip` from the packets beside it, when its turn comes."""
        self._waiting.put(clip)

    def close(self, seconds: float | None) -> None:
        """Wait up to `seconds` for the clips that are due. The next start makes the rest."""
        self._waiting.put(None)
        self._thread.join(seconds)

    def _run(self) -> None:
        while clip := self._waiting.get():
            spool, draft = clip.with_suffix(SPOOL), clip.with_suffix(DRAFT)
            try:
                self.files.reserve(clip, spool.stat().st_size)
                write_mp4(spool, draft)
                draft.replace(clip)
                spool.unlink()
                self.files.note_written(clip)
            except FileNotFoundError:  # its packets were deleted to make room
                self.files.give_up(clip)
            except OSError as error:
                self.files.give_up(clip, error)
            except (av.FFmpegError, ValueError, IndexError) as error:
                self.files.give_up(clip)
                log.warning("the clip %s cannot be made (%s)", clip.name, error)
