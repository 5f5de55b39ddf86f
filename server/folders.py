"""A server's temporary folders, and seeing that neither they nor its processes outlive it."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import janitor

_PREFIX = "framelane-"
_LOCKED = ".locked"


@contextmanager
def locked_folder(parent: str) -> Iterator[Path]:
    """A temporary folder in `parent`. If this process is killed, the next such call removes it."""
    for mark in Path(parent).glob(f"{_PREFIX}*/{_LOCKED}"):
        with suppress(OSError), _lock(mark.parent):
            shutil.rmtree(mark.parent)
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory("", _PREFIX, parent, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made))
        with suppress(OSError):  # some network file systems have no locks
            stack.enter_context(_lock(folder))
            (folder / _LOCKED).touch()
        yield folder


@contextmanager
def watched_folder(parent: str) -> Iterator[Path]:
    """A temporary folder in `parent` that goes when this process ends, even by a kill.

    So does each process that was started with the variables of `owned_by`.
    """
    with locked_folder(parent) as folder:
        command = [sys.executable, "-P", janitor.__file__, str(folder)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
            yield folder


def owned_by(folder: Path) -> dict[str, str]:
    """The variables that mark a process, and those that it starts, as a server's own."""
    return {janitor.OWNER: str(folder)}


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    """Raises OSError if a living process has the lock."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
