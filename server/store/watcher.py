"""Following a store: loading each new or changed archive, and retiring what it replaces."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from ...common.console import note
from ...common.errors import UserError
from ...common.stamps import Stamp, stamp_of
from ...wire.errors import ConfigError
from .builds import Build, list_archives, read_archive, read_build
from .catalogue import LiveBuilds, Loaded

# The longest that an old build is kept for the requests that began on it.
_DRAIN_SECONDS = 900


class Abandoned(Exception):
    """A load was given up, because its archive changed again or the server is stopping."""


class Loader(Protocol):
    """How an engine loads and unloads builds. A method may block, and fails with UserError."""

    def load_all(self, builds: Sequence[Build]) -> list[Loaded]:
        """Load the builds of the start side by side, and return once all can answer."""

    def load(self, build: Build, others: Sequence[Loaded], is_stale: Callable[[], bool]) -> Loaded:
        """Load `build`, and return once it can answer. A failure leaves nothing.

        Args:
            build: What to load.
            others: The builds of the same archive that are loaded, oldest first.
            is_stale: Says whether to give up, by raising Abandoned.
        """

    def is_busy(self, loaded: Loaded) -> bool:
        """Whether a build is at work on a request that the gateway has not counted."""

    def unload(self, loaded: Loaded) -> None:
        """Free a build that the gateway no longer sends requests to."""


class StoreWatcher:
    """Keeps the catalogue in step with the store, each time that `poll` is called.

    A file is taken up once it is the same at two polls in a row, so a copy can finish first. Each
    archive changes in a thread of its own, so a slow one holds up no other. An old build that is
    finishing its requests holds up nothing.
    """

    def __init__(
        self, store: Path, catalogue: LiveBuilds, loader: Loader, stop: threading.Event
    ) -> None:
        self._store, self._catalogue, self._loader, self._stop = store, catalogue, loader, stop
        builds = [loaded.build for loaded in catalogue.all()]
        self._members = {build.path: build.files[1:] for build in builds}
        self._handled: dict[Path, Stamp] = {build.path: build.stamp for build in builds}
        self._last_seen: dict[Path, Stamp] = {}
        self._changing: dict[Path, threading.Thread] = {}
        # The old builds of each archive, oldest first, with the time until which each may stay.
        self._retired = defaultdict[Path, dict[Loaded, float]](dict)
        self._store_is_lost = False

    def poll(self) -> None:
        try:
            present = list_archives(self._store)
        except OSError as error:
            if not self._store_is_lost:
                note(f"{self._store} cannot be read ({error.strerror}), so nothing changes")
            self._store_is_lost = True
            return
        self._store_is_lost = False
        self._changing = {path: job for path, job in self._changing.items() if job.is_alive()}
        seen = {path: self._stamp(path) for path in {*present, *self._handled.copy()}}
        for path, stamp in seen.items():
            if path in self._changing:
                continue
            if stamp == self._last_seen.get(path) and stamp != self._handled.get(path):
                self._start(self._follow, path)
            elif self._drained(path):
                self._start(self._unload, path)
        self._last_seen = seen

    def _start(self, job: Callable[[Path], None], path: Path) -> None:
        self._changing[path] = threading.Thread(None, self._report, args=(job, path), daemon=True)
        self._changing[path].start()

    def _stamp(self, path: Path) -> Stamp:
        return stamp_of([path, *self._members.get(path, ())])

    def _report(self, job: Callable[[Path], None], path: Path) -> None:
        try:
            job(path)
        except Abandoned:
            self._handled[path] = ()
        except Exception as error:
            if self._stop.is_set():
                return
            is_plain = isinstance(error, UserError | ConfigError | OSError)
            problem = str(error) if is_plain else f"{type(error).__name__}: {error}"
            self._catalogue.report(path.name, problem)
            live = self._catalogue.get(path.name)
            kept = f"; build {live.build.digest} serves on" if live else ""
            note(f"{path.name} is refused: {problem}{kept}")
        finally:
            if not self._retired[path]:
                self._catalogue.withheld.discard(path.name)

    def _follow(self, path: Path) -> None:
        with suppress(Exception):  # `read_build` meets the same fault, and it is reported then
            self._members[path] = read_archive(path).files[1:]
        self._handled[path] = self._stamp(path)
        self._change(path, read_build(path) if path.exists() else None)

    def _change(self, path: Path, build: Build | None) -> None:
        file, catalogue = path.name, self._catalogue
        live = catalogue.get(file)
        catalogue.report(file, None)
        if not (build and live):
            catalogue.withheld.add(file)
        if build is None:
            catalogue.put(file, None)
            if live:
                note(f"{file} is gone, and is no longer served")
                self._retire(live)
            return
        retired = self._retired[path]
        is_new = not live or live.build.digest != build.digest
        if live and not is_new and (retired or not live.is_stand_in):
            return
        if is_new:
            note(f"Loading {file}, build {build.digest}")
        others = [*retired, live] if live else [*retired]
        loaded = self._loader.load(build, others, lambda: stamp_of(build.files) != build.stamp)
        if live and not is_new:
            loaded.since = live.since
        catalogue.put(file, loaded)
        if is_new:
            note(f"{file} is live as build {build.digest}")
        if live:
            self._retire(live)
        if stamp_of(build.files) != build.stamp:
            self._handled[path] = ()  # the next poll takes it up again

    def _retire(self, old: Loaded) -> None:
        self._retired[old.build.path][old] = time.monotonic() + _DRAIN_SECONDS

    def _drained(self, path: Path) -> list[Loaded]:
        """The old builds that may go. With none live, an engine needs the newest until the last."""
        retired, now = self._retired[path], time.monotonic()
        free = list(retired)[: None if self._catalogue.get(path.name) else 1]
        is_busy = self._loader.is_busy
        return [old for old in free if now > retired[old] or not (old.requests or is_busy(old))]

    def _unload(self, path: Path) -> None:
        for old in self._drained(path):
            del self._retired[path][old]
            self._loader.unload(old)
        live = self._catalogue.get(path.name)
        if live and live.is_stand_in and not self._retired[path]:
            self._handled[path] = ()  # the next poll loads it again, in the usual place
