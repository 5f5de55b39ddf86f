"""The record, in a job's folder, of which videos have been answered and how."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ...common.output_files import OutputFiles, remove_drafts
from ...wire import InputError
from .runner import read_records

NAME = ".framelane-job"
_VERSION = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class LedgerEntry:
    """What one reply was made from. It holds no time of day, so equal runs leave equal files.

    Attributes:
        video: The video's name in the job.
        size: Its length in bytes.
        modified: Its modification time in nanoseconds.
        content: Its SHA-256.
        question: The SHA-256 of the model's identity, the options, and any attributes with
            their models' identities. An entry that was made with no identity has the model's
            description in its place.
        reply: The SHA-256 of the reply's file.
    """

    video: str
    size: int
    modified: int
    content: str
    question: str
    reply: str


class JobLedger:
    """A file with a line for each video. Lines are added as work is done, and sorted at the end.

    Args:
        folder: The job's folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = OutputFiles().add(folder / NAME, "the job's ledger", append=True)
        self.entries: dict[str, LedgerEntry] = {}
        for fields in read_records(self._file.path) if self._file.has_earlier else ():
            with suppress(KeyError, TypeError):
                if fields.pop("version", None) == _VERSION:
                    self.entries[fields["video"]] = LedgerEntry(**fields)

    def add(self, entry: LedgerEntry) -> None:
        self.entries[entry.video] = entry
        self._file.append("\n" + _line(entry))  # a kill may have left half a line

    def close(self) -> None:
        self._file.close()
        lines = "".join(_line(self.entries[name]) for name in sorted(self.entries)).encode()
        if lines and lines != self._file.path.read_bytes():
            self._file.write(lines)


@contextmanager
def open_ledger(folder: Path) -> Iterator[JobLedger]:
    """Take a job's folder for this run alone, and clear away what a killed run left in it."""
    from filelock import FileLock, Timeout  # it is slow to import

    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError("bad_option", f"--out {folder} is not a folder; choose another name")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / f"{NAME}.lock", timeout=0))
        except Timeout:
            message = f"another job is writing to {folder}; wait for it, or choose another folder"
            raise InputError("bad_option", message) from None
        except OSError:
            pass  # not every network disk has locks
        remove_drafts(folder)
        yield held.enter_context(closing(JobLedger(folder)))


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _line(entry: LedgerEntry) -> str:
    return json.dumps({"version": _VERSION} | asdict(entry)) + "\n"
