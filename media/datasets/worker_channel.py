"""What a dataset and its copies in DataLoader workers tell each other."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import warnings
import weakref
from contextlib import suppress
from pathlib import Path


class WorkerChannel:
    """The epoch goes out to the workers, and skipped samples come back.

    Both go through a temporary folder, which unlike a queue survives pickling and any way of
    starting workers. It lasts as long as the first of these objects does.
    """

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="framelane-dataset-"))
        self._skipped: dict[str, str] = {}
        self._epoch = 0
        self._owner = os.getpid()
        weakref.finalize(self, _remove, self._folder, self._owner)

    def skip(self, name: str, cause: str) -> None:
        if name in self._skipped:
            return
        self._skipped[name] = cause
        with suppress(OSError), open(self._folder / f"{os.getpid()}.jsonl", "a") as file:
            file.write(json.dumps([name, cause]) + "\n")
        warnings.warn(f"skipped {name}: {cause}", RuntimeWarning, stacklevel=4)

    def skipped(self) -> dict[str, str]:
        for path in sorted(self._folder.glob("*.jsonl")):
            # What follows the last line end is still being written.
            self._skipped.update(map(json.loads, path.read_text().split("\n")[:-1]))
        return dict(self._skipped)

    def set_epoch(self, epoch: int) -> None:
        self._epoch, self._owner = epoch, os.getpid()
        with suppress(OSError):
            draft = self._folder / f"epoch-{self._owner}.new"
            draft.write_text(str(epoch))
            draft.replace(draft.with_suffix(""))

    def epoch(self) -> int:
        # A persistent worker's copy was made once, so it asks what its owner has set since.
        if os.getpid() != self._owner:
            with suppress(OSError):
                return int((self._folder / f"epoch-{self._owner}").read_text())
        return self._epoch


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked worker
        shutil.rmtree(folder, ignore_errors=True)
