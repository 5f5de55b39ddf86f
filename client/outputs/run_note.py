"""The hidden file beside a stream's results that says how they were made, and of what."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...media.geometry import Size
from ...wire import InputError
from ...wire.errors import brief
from ..log import log

_VERSION = 1
_ADVICE = "run the same command as before, or leave out --resume to start anew"
ANOTHER_MODEL = "it holds the results of another model than is served now"


class RunNote:
    """What decides the results of one run: its settings, and the files of its sources.

    Args:
        results: The file of results. The note is `.NAME.run` beside it.
        settings: The model, and each option that changes a result.
        sources: The files of each source, by its name.
        sizes: Gives the height and width of each source that has had a result so far.
        identities: Those of the models that have answered. The list grows if one is replaced.
    """

    def __init__(
        self,
        results: Path,
        settings: Mapping[str, Any],
        sources: Mapping[str, Sequence[Path]],
        sizes: Callable[[], dict[str, Size]],
        identities: Sequence[str | None],
    ) -> None:
        self.identities = identities
        self._results, self._path, self._sizes = results, _note_of(results), sizes
        self._settings, self._sources = json.loads(json.dumps(settings)), sources

    def write(self, is_resumed: bool) -> None:
        """Record this run. A failure costs only the check at a later resume, so it is no error."""
        sources = {name: _fingerprint(files) for name, files in self._sources.items()}
        note = {"version": _VERSION, "settings": self._settings, "sources": sources}
        sizes = (frame_sizes(self._results) if is_resumed else {}) | self._sizes()
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            self._path.write_text(json.dumps(note | {"sizes": sizes, "models": [*self.identities]}))

    def check(self) -> bool:
        """Raise `bad_option` if the earlier run had another model, other settings or other files.

        Return whether its model is known to be this run's.
        """
        try:
            note = json.loads(self._path.read_bytes())
            version, settings, sources = (note[key] for key in ("version", "settings", "sources"))
        except (OSError, LookupError, TypeError, ValueError):
            message = "%s cannot be read, so the options are taken to be those of the earlier run"
            log.warning(message, self._path.name)
            return False
        if version != _VERSION:
            raise cannot_resume(self._results, "a newer Framelane wrote it")
        for name in {**settings, **self._settings}:
            values = settings.get(name), self._settings.get(name)
            if values[0] != values[1]:
                then, now = ("not given" if value is None else brief(value) for value in values)
                raise cannot_resume(self._results, f"its option {name} was {then}, and is {now}")
        for name in sources.keys() & self._sources.keys():
            # A folder may have gained images after those that it had.
            if _fingerprint(self._sources[name][: sources[name]["files"]]) != sources[name]:
                raise cannot_resume(self._results, f"{name} has changed since")
        models = {*note.get("models", [None]), *self.identities}
        if len(models - {None}) > 1:
            raise cannot_resume(self._results, ANOTHER_MODEL, "leave out --resume to start anew")
        return None not in models


def frame_sizes(results: Path) -> dict[str, Size]:
    """The height and width of each source in a file of results, as far as its note has them."""
    with suppress(OSError, AttributeError, LookupError, TypeError, ValueError):
        sizes = json.loads(_note_of(results.resolve()).read_bytes())["sizes"]
        return {name: (int(height), int(width)) for name, (height, width) in sizes.items()}
    return {}


def settings_of(results: Path) -> dict[str, Any]:
    """The options and settings with which a file of results was made, if its note is there."""
    with suppress(OSError, LookupError, TypeError, ValueError):
        return dict(json.loads(_note_of(results.resolve()).read_bytes())["settings"])
    return {}


def _note_of(results: Path) -> Path:
    return results.with_name(f".{results.name}.run")


def cannot_resume(results: object, reason: str, advice: str = _ADVICE) -> InputError:
    """The error for a file of results that this run must not add to."""
    return InputError("bad_option", f"{results} cannot be resumed: {reason}; {advice}")


def _fingerprint(files: Sequence[Path]) -> dict[str, Any]:
    """By names and sizes. Times of change are left out, since a copy has new ones."""
    digest = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            digest.update(b"%s/%d/" % (os.fsencode(file.name), file.stat().st_size))
    return {"files": len(files), "digest": digest.hexdigest()}
