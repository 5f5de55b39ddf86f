"""The pictures and clips on disk: writing them while there is room, and deleting the oldest."""

from __future__ import annotations

import errno
import os
import re
import shutil
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...client.log import log
from .database import Database

# This much of a disk is left free for events, or a tenth of a disk that is very small.
_RESERVE = 64 * 2**20
_AT_ONCE = 200
# The suffixes of a file that is not whole yet, and of the packets that a clip will be made of.
DRAFT, SPOOL = ".part", ".packets"


class MediaFiles:
    """The files that `watch` has written. Only these are ever deleted.

    Attributes:
        bytes: Their size together.
        error: Why the latest one could not be written, or None if it was.
    """

    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database
        self._lock = threading.RLock()
        self.bytes: int = database.read("SELECT coalesce(sum(bytes), 0) FROM files")[0][0]
        self._faults: dict[Path, str] = {}

    @property
    def error(self) -> str | None:
        return next(iter(self._faults.copy().values()), None)

    def save(self, path: Path, data: bytes) -> bool:
        """Write a file in a day's folder, and say whether that worked. A failure is warned of."""
        with self._lock:
            try:
                self.reserve(path, len(data))
                path.with_suffix(DRAFT).write_bytes(data)
                path.with_suffix(DRAFT).replace(path)
            except OSError as error:
                self.give_up(path, error)
                return False
            self.note_written(path)
        return True

    def reserve(self, path: Path, size: int) -> None:
        """Make room and a folder for a file, or raise OSError.

        It is listed before it is written, so that a kill leaves none that would never be deleted.
        """
        with self._lock:
            if not self.make_room(path.parent, size):
                raise OSError(errno.ENOSPC, "the disk is full")
            path.parent.mkdir(parents=True, exist_ok=True)
            self._list(path, size)

    def note_written(self, path: Path) -> None:
        """Take the true size of a file that is now whole."""
        with self._lock, suppress(OSError):
            if (size := path.stat().st_size) != self._size_of(self.name_of(path)):
                self._list(path, size)
            if self._faults.pop(path.parent.parent, None):
                log.warning("%s takes files again", path.parent.parent)

    def give_up(self, path: Path, error: OSError | None = None) -> None:
        """Delete what there is of a file. An `error` is warned of once while it lasts."""
        folder = path.parent.parent
        with self._lock:
            self._delete([self.name_of(path)])
            if error and folder not in self._faults:
                self._faults[folder] = f"{folder} cannot be written ({error.strerror})"
                log.warning("%s; events go on, without their files", self._faults[folder])

    def make_room(self, folder: Path, size: int = 0) -> bool:
        """Delete the oldest files on a folder's disk until `size` more bytes leave its reserve."""

        def disk() -> Path:  # a day's folder goes with its last file
            return next(place for place in (folder, *folder.parents) if place.exists())

        def has_room() -> bool:
            usage = shutil.disk_usage(disk())
            return usage.free - size >= min(_RESERVE, usage.total // 10)

        if has_room():
            return True
        with self._lock:
            for name, *_ in self._oldest():
                with suppress(FileNotFoundError):
                    if (self._folder / name).stat().st_dev != disk().stat().st_dev:
                        continue
                self._delete([name])
                if has_room():
                    return True
        return False

    def expire(self, seconds: float, most_bytes: int) -> bool:
        """Delete some of the files that are too old or too many. Say whether more may be."""
        with self._lock:
            before, left, names = 1000 * (time.time() - seconds), self.bytes, []
            for name, at, size in self._oldest():
                if at >= before and left <= most_bytes:
                    break
                names.append(name)
                left -= size
            self._delete(names)
        return len(names) == _AT_ONCE

    def name_of(self, path: Path) -> str:
        """A path as it is stored: from the store's folder if it is there, so that that may move."""
        inside = path.is_relative_to(self._folder)
        return path.relative_to(self._folder).as_posix() if inside else str(path)

    def _oldest(self) -> list[tuple[str, int, int]]:
        return self._database.read("SELECT * FROM files ORDER BY at LIMIT ?", _AT_ONCE)

    def _list(self, path: Path, size: int) -> None:
        name = self.name_of(path)
        self.bytes += size - self._size_of(name)
        row = name, round(1000 * time.time()), size
        self._database.write([("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", row)])

    def _size_of(self, name: str) -> int:
        return sum(
            s for (s,) in self._database.read("SELECT bytes FROM files WHERE path = ?", name)
        )

    def _delete(self, names: list[str]) -> None:
        for name in names:
            path = self._folder / name
            self.bytes -= self._size_of(name)
            with suppress(OSError):
                for suffix in (path.suffix, DRAFT, SPOOL):
                    path.with_suffix(suffix).unlink(missing_ok=True)
                os.rmdir(path.parent)  # which fails unless it was the day's last
        if names:
            self._database.write(("DELETE FROM files WHERE path = ?", [name]) for name in names)


def media_name(fields: Mapping[str, Any], suffix: str) -> str:
    """The path for an event's picture or clip: a folder for its day, and a name of its own."""
    at, camera = fields["at"], re.sub(r"\W+", "_", fields["camera"])[-40:]
    return f"{at[:10]}/{at[11:19].replace(':', '')}-{camera}-{fields['event_id']}{suffix}"
