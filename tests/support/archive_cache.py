"""Archives that are packed once, and kept for as long as all that went into them is unchanged."""

import fcntl
import hashlib
import inspect
import shutil
from functools import cache
from importlib import metadata
from pathlib import Path

from support.source import ROOT

FOLDER = ROOT / ".pytest_cache" / "archives"
# The packer, and the code that an archive carries.
_PACKAGES = ("packing", "wire", "common", "media", "analysis", "handlers", "workflows")


def add_archives(store, pack, *inputs):
    """Put into `store` what `pack(store)` adds to it. `inputs` are the files that it reads."""
    parts = [_code(), inspect.getsource(pack).encode(), *(Path(f).read_bytes() for f in inputs)]
    parts += [path.read_bytes() for path in sorted(store.iterdir())]
    kept = FOLDER / f"{pack.__name__}-{_digest(parts)}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f"{pack.__name__}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another test process may be packing the same
        if not kept.exists():
            for stale in FOLDER.glob(f"{pack.__name__}-*"):
                shutil.rmtree(stale)
            before = [path.name for path in store.iterdir()]
            pack(store)
            draft = shutil.copytree(store, f"{kept}-draft", ignore=lambda *_: before)
            Path(draft).rename(kept)
        else:
            shutil.copytree(kept, store, dirs_exist_ok=True)
    return store


@cache
def _code():
    files = (path for name in _PACKAGES for path in sorted((ROOT / name).rglob("*")))
    files = (path for path in files if path.suffix in (".py", ".yaml"))
    versions = sorted(f"{each.name} {each.version}".encode() for each in metadata.distributions())
    return _digest([*(path.read_bytes() for path in files), *versions]).encode()


def _digest(parts):
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[
        :16
    ]
