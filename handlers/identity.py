"""A model's identity: the one digest by which every part of Framelane knows that model again.

It covers the weights, the config, the tuning and any custom handler. It leaves out the time of
packing and the archive's copy of Framelane, so an archive that is touched or copied keeps it.
"""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

FILE = "identity.json"
_VERSION = 1
_LENGTH = 12
_LEFT_OUT = {FILE, "MAR-INF", "WAR-INF", "framelane", "framelane.zip", "requirements.txt"}


def identity_of_archive(archive: Path) -> str:
    """The identity of a .mar or .war file."""
    with zipfile.ZipFile(archive) as files:
        return _digest(zipfile.Path(files), _covered(files.namelist()))


def identity_of_folder(folder: Path) -> str:
    """The identity of an unpacked archive.

    The files are read again, so that one which was replaced by hand cannot pass for the original.
    The archive's record tells them from any that a handler has written beside them.
    """
    if (folder / FILE).exists():
        names = json.loads((folder / FILE).read_bytes())["files"]
    else:
        names = _covered(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    return _digest(folder, [name for name in names if (folder / name).is_file()])


def record_identity(archive: Path) -> None:
    """Store an archive's identity in it, with the names of the files that this covers."""
    identity = identity_of_archive(archive)
    with zipfile.ZipFile(archive, "a") as files:
        record = {"version": _VERSION, "identity": identity, "files": _covered(files.namelist())}
        files.writestr(FILE, json.dumps(record, indent=1))


def joined(*parts: str) -> str:
    """One identity for something that is made of several, such as a workflow."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:_LENGTH]


def _covered(names: Iterable[str]) -> list[str]:
    own = (name for name in names if name.split("/")[0] not in _LEFT_OUT)
    return sorted({name for name in own if "__pycache__" not in name and not name.endswith("/")})


def _digest(root: Path | zipfile.Path, names: list[str]) -> str:
    parts = []
    for name in names:
        with (root / name).open("rb") as file:
            parts += [name, hashlib.file_digest(file, "sha256").hexdigest()]  # type: ignore[call-overload]
    return joined(*parts)
