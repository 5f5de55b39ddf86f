"""Temporary folders that do not outlive their program."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import janitor

_PREFIX = "framelane-"
_LOCK = ".lock"
# It is made once the lock is held, so that no folder is removed before its owner has taken it.
_MARK = ".framelane-locked"


@contextmanager
def locked_folder(parent: str) -> Iterator[Path]:
    """A temporary folder in `parent`. If this process is killed, the next such call removes it."""
    from filelock import FileLock  # it is slow to import

    for mark in Path(parent).glob(f"{_PREFIX}*/{_MARK}"):
        with suppress(OSError), FileLock(mark.with_name(_LOCK), timeout=0):
            shutil.rmtree(mark.parent)  # which refuses a link
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory("", _PREFIX, parent, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made))
        with suppress(OSError):  # some network file systems have no locks
            stack.enter_context(FileLock(folder / _LOCK, timeout=0, thread_local=False))
            (folder / _MARK).touch()
        yield folder


@contextmanager
def watched_folder(parent: str | None = None) -> Iterator[Path]:
    """A temporary folder that goes when this process ends, even by a kill.

    So does each process that was started with the variables of `owned_by`.
    """
    with locked_folder(parent or tempfile.gettempdir()) as folder:
        command = [sys.executable, "-P", janitor.__file__, str(folder)]
        # In a session of its own, it is spared when the terminal closes or the group is signalled.
        watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        try:
            yield folder
        finally:
            watcher.communicate(b"\n")  # a forked process may hold the pipe open


def owned_by(folder: Path) -> dict[str, str]:
    """The variables that mark a process, and those that it starts, as working in `folder`."""
    return {janitor.OWNER: str(folder)}
