"""The receiver that adds each event to a file of JSON Lines."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

from ...client.events import EventMessage, Receiver
from ...client.events.receiver import NotDelivered
from ...common.output_files import OutputFiles, Place
from ...wire.results import to_json
from ..store.files import MediaFiles, media_name

_LONGEST_PATH = 4096


class EventFile(Receiver):
    """Adds a line to a file for each event, and saves its snapshot as a JPEG.

    The file is opened for each event, so it may be rotated or removed at any time.

    Args:
        path: The file, a pipe, or /dev/stdout. A file's folder is made if it is missing.
        snapshots: The folder for snapshots, which gets a folder for each day. By default it is
            `snapshots` beside the file, and a pipe gets none.

    Attributes:
        files: Writes the snapshots, once there is a store. A line is added even if that fails.

    Raises:
        InputError: The path is a folder, or holds media.
        OSError: The path cannot be written.
    """

    def __init__(self, path: Place, snapshots: Place | None = None) -> None:
        self._path = Path(path)
        self.shown = f"the file {path}"
        is_stream = self._path.parent.exists() and OutputFiles().add(path, "the file").is_stream
        beside = None if is_stream else self._path.parent / "snapshots"
        self._snapshots = beside if snapshots is None else Path(snapshots)
        self.files: MediaFiles | None = None

    def send(self, message: EventMessage) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            tail = _tail_of(self._path, len(to_json(message.fields)) + _LONGEST_PATH)
            if tail.endswith(b"\n") and message.fields["event_id"].encode() in tail:
                return  # a kill came between its line and the note that it was delivered
            saved = self._save_snapshot(message)
            line = to_json(message.fields | {"snapshot_file": saved}).decode()
            # A crash may have left half a line, which must not spoil this one.
            self._append("\n" * (tail[-1:] not in b"\n") + f"{line}\n")
        except OSError as error:
            is_ours = error.filename is None or Path(error.filename) == self._path
            raise NotDelivered(
                f"{error.filename}: " * (not is_ours) + f"{error.strerror}"
            ) from None
        except ValueError as error:
            raise NotDelivered(str(error)) from None

    def _append(self, text: str) -> None:
        """Add all of `text` or, on a disk that fills, none of it."""
        size = self._path.stat().st_size if _is_plain_file(self._path) else 0
        try:
            with closing(OutputFiles().add(self._path, "the file", append=True)) as file:
                file.append(text)
        except OSError:
            if _is_plain_file(self._path) and self._path.stat().st_size > size:
                os.truncate(self._path, size)
            raise

    def _save_snapshot(self, message: EventMessage) -> str | None:
        """The snapshot's path, from the file's folder if it is under that."""
        if not (message.snapshot and self._snapshots and self.files):
            return None
        path = (self._snapshots / media_name(message.fields, ".jpg")).absolute()
        if not self.files.save(path, message.snapshot):
            return None
        home = self._path.parent.absolute()
        return str(path.relative_to(home) if path.is_relative_to(home) else path)


def _is_plain_file(path: Path) -> bool:
    """Standard output may lead to a file, but others write to that too."""
    return path.is_file() and path.parent != Path("/dev")


def _tail_of(path: Path, size: int) -> bytes:
    """The end of a file. A pipe has none."""
    if not _is_plain_file(path):
        return b""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read()
