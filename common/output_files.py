"""Writing a command's output files so that nothing of the user's is lost.

Name every output at the start with `OutputFiles.add`, which refuses a path that cannot or must not
be written. The `OutputFile` that it gives leaves the path alone until there is something to write,
and then keeps the earlier file beside it. docs/formats.md states the rule for users.
"""

from __future__ import annotations

import errno
import filecmp
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any

from ..wire import InputError

Place = str | os.PathLike[str]

# Media has a zero byte among its first bytes, except for these formats.
_PLAIN_MEDIA = re.compile(rb"YUV4MPEG2|P[1-7]\s|#EXTM3U")
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")


class OutputFiles:
    """The files that one run writes.

    Args:
        sources: The paths and file descriptors that the run reads. No output may be one of them.
        notify: Is given a sentence whenever an earlier file is kept under another name.
    """

    def __init__(
        self, sources: Iterable[Place | int] = (), notify: Callable[[str], object] | None = None
    ) -> None:
        self._sources = list(sources)
        self._notify = notify
        self._files: list[OutputFile] = []

    def add(
        self,
        path: Place,
        role: str,
        *,
        is_own: Callable[[Path], bool] = lambda _: False,
        history: bool = True,
        follow_links: bool = True,
        append: bool = False,
    ) -> OutputFile:
        """Check that `path` can be written, and change nothing yet.

        Args:
            path: A file, a pipe, or a device such as /dev/stdout.
            role: What messages call this output, such as "--out".
            is_own: Says whether a file is an earlier output of this kind. Of the files that are
                not text, only those may be replaced.
            history: If false, one earlier output is kept instead of all of them.
            follow_links: If false, a symbolic link is itself replaced, not the file it leads to.
            append: Whether to add to the file that is there, in place of beginning anew.

        Raises:
            InputError: The path is a source, another output, or holds media.
            OSError: The path cannot be written.
        """
        file = OutputFile(Path(path), role, is_own, history, follow_links, append, self._notify)
        with naming(path):
            self._refuse_clashes(file)
            file.check()
        self._files.append(file)
        return file

    def _refuse_clashes(self, file: OutputFile) -> None:
        identity = _identity(file.path)
        if identity and identity in map(_identity, self._sources):
            raise file.refusal("is a source, and would be written over")
        for other in self._files:
            if file.is_stream and other.is_stream:
                continue
            if file.target == other.target or (identity and identity == _identity(other.path)):
                raise file.refusal(f"is the same file as {other.role}")
            if file.target == other.kept or file.kept == other.target:
                raise file.refusal(f"clashes with {other.role}, as NAME.old keeps an earlier NAME")


@dataclass(eq=False)
class OutputFile:
    """One output, made by `OutputFiles.add`.

    `path` is the name as the user gave it, `target` is the file behind any links, and `kept` is
    where the earlier file goes. `is_stream` is true for a pipe, a device or an open descriptor,
    which is simply written to. Once it `is_begun`, what the file holds is this run's own.
    """

    path: Path
    role: str
    is_own: Callable[[Path], bool]
    history: bool
    follow_links: bool
    is_begun: bool
    notify: Callable[[str], object] | None

    def __post_init__(self) -> None:
        path = self.path
        self.target = Path(os.path.realpath(path) if self.follow_links else os.path.abspath(path))
        self.kept = Path(f"{self.target}.old")
        self._descriptor = _descriptor_of(path)
        self.is_stream = self._descriptor is not None or path.is_char_device() or path.is_fifo()
        self._file: IO[bytes] | None = None

    @property
    def has_earlier(self) -> bool:
        """Whether writing would take the place of a file that has something in it."""
        return not self.is_stream and self.target.is_file() and self.target.stat().st_size > 0

    def refusal(self, reason: str) -> InputError:
        return InputError("bad_option", f"{self.role} {self.path} {reason}; choose another name")

    def check(self) -> None:
        """Raise now what writing would raise later."""
        if self.is_stream:
            self.path.stat()
            return
        try:
            mode = self.target.stat().st_mode
        except FileNotFoundError:
            mode = None
        if mode is not None and not stat.S_ISREG(mode):
            raise self.refusal("is a folder" if stat.S_ISDIR(mode) else "is not a file")
        if self.has_earlier and not _is_text(self.target) and not self.is_own(self.target):
            raise self.refusal("holds media or other data, which is never written over")
        if mode is not None and not os.access(self.target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if mode is None or self.has_earlier:
            tempfile.TemporaryFile(dir=self.target.parent).close()

    def write(self, data: bytes, *, private: bool = False, keep: bool = True) -> None:
        """Write the whole output.

        Args:
            data: What it is to hold.
            private: Whether only its owner may read it.
            keep: False if `data` holds all that the earlier file did, so that it need not be kept.
        """
        if self.is_stream:
            with naming(self.path), self._open_to_append() as stream:
                stream.write(data)
        else:
            self._replace(lambda draft: draft.write_bytes(data), private, keep)
        self.is_begun = True

    def copy_from(self, source: Path) -> None:
        """Write the whole output, as a copy of the file `source`."""
        self._replace(lambda draft: shutil.copyfile(source, draft), False, True)

    def append(self, text: str) -> None:
        """Add text, which reaches the file at once. The first takes the earlier file's place."""
        data = text.encode(errors="surrogateescape")  # a name that is not UTF-8 keeps its own bytes
        if self.is_begun or self.is_stream:
            with naming(self.path):
                self._file = self._file or self._open_to_append()
                self._file.write(data)
                self._file.flush()
        else:
            self.write(data)
        self.is_begun = True

    def close(self) -> None:
        """End an output that was appended to."""
        if self._file:
            with naming(self.path):
                self._file.close()

    def put_aside(self) -> None:
        """Keep the earlier file under its other name, and leave the path empty."""
        if self.has_earlier:
            self._keep()
            self.target.unlink()

    def _open_to_append(self) -> IO[bytes]:
        # Opening /dev/stdout anew would lose its place in a file, and fails for a socket.
        if self._descriptor is not None:
            return open(os.dup(self._descriptor), "wb")
        return self.path.open("ab")

    def _replace(self, fill: Callable[[Path], object], private: bool, keep: bool) -> None:
        """Fill a draft and rename it, so that a full disk leaves the earlier file where it is."""
        with naming(self.path):
            if self.target.is_file() and not self.has_earlier:
                # Whoever made the empty file, such as mktemp, may still hold it open.
                if private:
                    self.target.chmod(0o600)
                fill(self.target)
                return
            draft = self.target.with_name(f".framelane-{secrets.token_hex(6)}")
            try:
                draft.touch(0o600 if private else 0o666, exist_ok=False)
                if self.has_earlier and not private:
                    shutil.copymode(self.target, draft)
                fill(draft)
                if keep and self.has_earlier and not self.is_begun:
                    self._keep()
                shutil.move(draft, self.target)  # it copies where a mounted file forbids a rename
            finally:
                draft.unlink(missing_ok=True)

    def _keep(self) -> None:
        """The earlier file becomes NAME.old, and the one that was there becomes NAME.old.1."""
        if self.kept.is_file() and (
            filecmp.cmp(self.kept, self.target, shallow=False)
            or (not self.history and self.is_own(self.kept))
        ):
            self.kept.unlink()
        elif os.path.lexists(self.kept):
            names = (f"{self.kept}.{number}" for number in count(1))
            self.kept.rename(next(name for name in names if not os.path.lexists(name)))
        try:
            os.link(self.target, self.kept, follow_symlinks=False)
        except OSError:  # not every disk has hard links
            shutil.copy2(self.target, self.kept)
        if self.notify:
            self.notify(f"the earlier {self.path} is kept as {self.kept}")


@contextmanager
def naming(path: Any) -> Iterator[None]:
    """Make a disk error name `path`. By itself it names no file, or a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def remove_drafts(folder: Path) -> None:
    """Delete the drafts that a killed run left in `folder`. No other run may be writing there."""
    for draft in folder.glob(".framelane-" + "[0-9a-f]" * 12):
        draft.unlink()


def head_of(path: Path) -> bytes:
    """A file's first bytes, which are enough to tell what it is."""
    with path.open("rb") as file:
        return file.read(8192)


def _is_text(path: Path) -> bool:
    head = head_of(path)
    return head.startswith(_UTF_16) or not (b"\0" in head or _PLAIN_MEDIA.match(head))


def _identity(place: Place | int) -> tuple[int, int] | None:
    """What is the same for every name of one file or pipe. Devices may be shared, so have none."""
    with suppress(OSError, ValueError):
        status = os.stat(place)
        if stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _descriptor_of(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(8):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
