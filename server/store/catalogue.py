"""What is being served right now. The store watcher writes it, and the gateway reads it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from .builds import Build


@dataclass(eq=False, slots=True)
class Loaded:
    """A build that an engine has loaded.

    Attributes:
        build: What was loaded.
        place: What the engine knows it as, such as a version or an application's name.
        is_stand_in: Whether it holds a spare place, because the build before it held the usual one.
        requests: How many requests are using it.
        since: When it was loaded, as UTC in ISO 8601.
    """

    build: Build
    place: str
    is_stand_in: bool = False
    requests: int = 0
    since: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


@dataclass(frozen=True, slots=True)
class Workers:
    """The workers of a build.

    Attributes:
        ready: How many can answer. For a workflow, that is the fewest that any node has.
        devices: The kinds of device on which they run the model, such as "cpu" and "cuda".
    """

    ready: int
    devices: frozenset[str] = frozenset()


class LiveBuilds:
    """The live build of each archive, by its file's name. Any thread may use it."""

    def __init__(self, loaded: Iterable[Loaded] = ()) -> None:
        self._lock = threading.Lock()
        self._live = {each.build.path.name: each for each in loaded}
        self._problems: dict[str, str] = {}
        # Archives on their way in or out, which the engine knows but which must take no request.
        self.withheld: set[str] = set()

    def get(self, file: str) -> Loaded | None:
        return self._live.get(file)

    def all(self) -> list[Loaded]:
        with self._lock:
            return [self._live[file] for file in sorted(self._live)]

    def put(self, file: str, loaded: Loaded | None) -> None:
        """Send new requests for `file` to `loaded`, or to nothing."""
        with self._lock:
            if loaded:
                self._live[file] = loaded
            else:
                self._live.pop(file, None)

    def report(self, file: str, problem: str | None) -> None:
        """Record why the store's `file` is not being served, or that nothing is wrong with it."""
        with self._lock:
            if problem:
                self._problems[file] = problem
            else:
                self._problems.pop(file, None)

    @contextmanager
    def use(self, file: str) -> Iterator[Loaded | None]:
        """The live build of `file`, which stays loaded until the block ends."""
        with self._lock:
            if loaded := self._live.get(file):
                loaded.requests += 1
        try:
            yield loaded
        finally:
            if loaded:
                with self._lock:
                    loaded.requests -= 1

    def listing(self, workers: Mapping[Loaded, Workers]) -> dict[str, Any]:
        """The reply to GET /models, given the workers of each live build."""
        with self._lock:
            problems = dict(self._problems)
        models = [
            {
                "name": loaded.build.name,
                "task": loaded.build.task,
                "workflow": loaded.build.is_workflow,
                "build": loaded.build.digest,
                "packed": loaded.build.packed,
                "since": loaded.since,
                "workers": its.ready,
                "device": ", ".join(sorted(its.devices)) or None,
            }
            | ({"problem": why} if (why := problems.get(loaded.build.path.name)) else {})
            for loaded, its in workers.items()
        ]
        refused = [{"file": file, "message": why} for file, why in sorted(problems.items())]
        return {"models": models} | ({"refused": refused} if refused else {})
