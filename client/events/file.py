"""The receiver that adds each event to a file of JSON Lines."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...common.output_files import OutputFiles, Place
from ...wire.results import to_json
from .messages import EventMessage
from .receiver import NotDelivered, Receiver


class EventFile(Receiver):
    """Adds a line to a file for each event, and saves its snapshot as a JPEG.

    The file is opened for each event, so it may be rotated or removed at any time.

    Args:
        path: The file, a pipe, or /dev/stdout. A file's folder is made if it is missing.
        snapshots: The folder for snapshots, which gets a folder for each day. By default it is
            `snapshots` beside the file, and a pipe gets none.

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

    def deliver(self, message: EventMessage) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            saved = self._save_snapshot(message)
            line = to_json(message.fields | {"snapshot_file": saved}).decode()
            with OutputFiles().add(self._path, "the file").text(append=True) as file:
                file.write("\n" * _ends_inside_a_line(self._path) + f"{line}\n")
        except OSError as error:
            raise NotDelivered(f"{error.filename}: {error.strerror}") from None
        except ValueError as error:
            raise NotDelivered(str(error)) from None

    def _save_snapshot(self, message: EventMessage) -> str | None:
        """The snapshot's path, from the file's folder if it is under that."""
        if message.snapshot is None or self._snapshots is None:
            return None
        path = (self._snapshots / media_name(message.fields, ".jpg")).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(message.snapshot)
        home = self._path.parent.absolute()
        return str(path.relative_to(home) if path.is_relative_to(home) else path)


def media_name(fields: Mapping[str, Any], suffix: str) -> str:
    """The path for an event's picture or clip: a folder for its day, and a name of its own."""
    at, camera = fields["at"], re.sub(r"\W+", "_", fields["camera"])[-40:]
    return f"{at[:10]}/{at[11:19].replace(':', '')}-{camera}-{fields['event_id']}{suffix}"


def _ends_inside_a_line(path: Path) -> bool:
    """Whether a crash or a full disk left half a line, which must not spoil the next one."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"
