"""Loading and unloading builds on a running TorchServe.

TorchServe cannot load an archive over one of the same name and version. So a new build first takes
a stand-in's place: another version of a model, or another name for a workflow. Once the old builds
have gone, the watcher loads the new one again in the usual place. Names, versions and metrics then
are as after a fresh start, for gRPC too.
"""

from __future__ import annotations

import fcntl
import itertools
import json
import math
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from ....common.errors import UserError
from ....handlers.unpacking import MANIFEST, unpack
from ...store.builds import Build
from ...store.catalogue import Loaded
from ...store.watcher import Abandoned
from .admin import Admin
from .log import ServerLog
from .worker import busy_file

# A request that the gateway does not count, such as gRPC's, may be on its way to an old build.
_GRACE_SECONDS = 1.0
_QUEUE_SECONDS = 60


class TorchServeLoader:
    """A model's place is its version, and a workflow's is the name that it is registered under.

    Args:
        admin: The way to the management API.
        log: TorchServe's output, which is all that says why a worker did not load.
        properties: TorchServe's settings.
        folder: A private folder, for stand-ins.
        stop: Ends every wait when it is set.
        blocking: Is entered around the calls that hold one of TorchServe's network threads.
    """

    def __init__(
        self,
        admin: Admin,
        log: ServerLog,
        properties: dict[str, str],
        folder: Path,
        stop: threading.Event,
        blocking: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._admin, self._log, self._folder, self._stop = admin, log, folder, stop
        self._workers = int(properties["default_workers_per_model"])
        self._response_seconds = int(properties["default_response_timeout"])
        self._startup_seconds = int(properties["default_startup_timeout"])
        self._unpacked: dict[Loaded, Path] = {}
        self._blocking = blocking

    def load_all(self, builds: Sequence[Build]) -> list[Loaded]:
        """TorchServe loads the models as it starts, but no workflow until it is registered."""
        loaded = [Loaded(build, _usual_place(build)) for build in builds]
        waiting = [each for each in loaded if not each.build.is_workflow]
        deadline = time.monotonic() + self._admin.timeout
        pool, registered = ThreadPoolExecutor(1), None

        def register_workflows() -> None:
            for each in loaded:
                if each.build.is_workflow:
                    self._register_workflow(each)

        while time.monotonic() < deadline:
            if self._stop.wait(0.2):
                raise Abandoned
            if failure := self._log.failure():
                raise UserError(failure)
            self._log.check_running()
            with suppress(ConnectionError, FileNotFoundError, json.JSONDecodeError):
                self._admin.ask("GET", "models")
                self._admin.read_keys()
                registered = registered or pool.submit(register_workflows)
                waiting = [each for each in waiting if not self._is_ready(each)]
                if not waiting and registered.done():
                    registered.result()
                    self._log.release()
                    return loaded
        raise UserError(f"the models did not load in {self._admin.timeout} s: {self._log.tail()}")

    def load(self, build: Build, others: Sequence[Loaded], is_stale: Callable[[], bool]) -> Loaded:
        usual = _usual_place(build)
        spares = (f"{usual}{'__next' if build.is_workflow else '.'}{n}" for n in itertools.count(1))
        taken = {other.place for other in others}
        place = next(each for each in itertools.chain([usual], spares) if each not in taken)
        loaded = Loaded(build, place, is_stand_in=place != usual)
        with self._blocking():
            if build.is_workflow:
                self._register_workflow(loaded)
            else:
                self._load_model(loaded, others[-1] if others else None, is_stale)
        return loaded

    def is_busy(self, loaded: Loaded) -> bool:
        for worker in itertools.chain(*self._log.workers_of(loaded)):
            try:
                with busy_file(self._folder, worker.port).open() as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except FileNotFoundError:
                continue
            except BlockingIOError:
                return True
        return False

    def unload(self, loaded: Loaded) -> None:
        self._stop.wait(_GRACE_SECONDS)
        if loaded.build.is_workflow:
            if self._admin.ask("GET", "workflows", loaded.place)[0]:  # or a user has removed it
                self._ask_or_raise("DELETE", "workflows", loaded.place)
            return
        for _ in range(10 * _QUEUE_SECONDS):
            facts = self._describe(loaded)
            if not facts or not facts["jobQueueStatus"]["pendingRequests"] or self._stop.wait(0.1):
                break
        self._unregister(loaded)

    def _is_ready(self, model: Loaded) -> bool:
        facts = self._describe(model)
        if not facts:
            raise UserError(f"TorchServe refused {model.build.path.name}: {self._log.tail()}")
        return bool(facts["workers"]) and all(w["status"] == "READY" for w in facts["workers"])

    def _register_workflow(self, loaded: Loaded) -> None:
        build, began = loaded.build, time.monotonic()
        is_done, reply = self._admin.ask(
            "POST",
            "workflows",
            url=build.path.name,
            workflow_name=loaded.place,
            # Without these a function node gets 120 s for each, whatever the settings say.
            response_timeout=max(self._response_seconds, _longest_wait(build)),
            startup_timeout=self._startup_seconds,
        )
        if not is_done:
            logged = self._log.failure(began, lambda name: name.startswith(f"{loaded.place}__"))
            raise UserError(f"the workflow {build.name} failed to load: {logged or _why(reply)}")

    def _load_model(
        self, loaded: Loaded, live: Loaded | None, is_stale: Callable[[], bool]
    ) -> None:
        name, began = loaded.build.name, time.monotonic()
        if self._describe(loaded):
            raise UserError(f"version {loaded.place} of {name} is registered already; remove it")
        # The number of workers may have been changed on the management port.
        before = self._describe(live) if live else None
        workers = (before or {}).get("minWorkers") or self._workers
        timeout = startup_seconds(loaded.build, self._startup_seconds)
        try:
            url = self._stand_in(loaded) if loaded.is_stand_in else loaded.build.path.name
            query = {"url": url, "model_name": name, "initial_workers": workers}
            self._ask_or_raise("POST", "models", **query, synchronous="false")
            while not self._is_ready(loaded):
                if failure := self._log.failure(began, f"{name}_{loaded.place}".__eq__):
                    raise UserError(failure)
                if is_stale() or self._stop.wait(0.2):
                    raise Abandoned
                if time.monotonic() > began + timeout:
                    raise UserError(f"{name} did not load in {timeout} s")
            self._ask_or_raise("PUT", "models", name, loaded.place, "set-default")
        except Exception:
            with suppress(UserError):
                self._unregister(loaded)
            raise

    def _stand_in(self, loaded: Loaded) -> str:
        """An unpacked copy of the archive, whose manifest has the stand-in's version."""
        folder = Path(tempfile.mkdtemp(prefix="stand-in-", dir=self._folder))
        self._unpacked[loaded] = folder
        unpack(loaded.build.path, folder)
        manifest = json.loads((folder / MANIFEST).read_bytes())
        manifest["model"]["modelVersion"] = loaded.place
        (folder / MANIFEST).write_text(json.dumps(manifest))
        return str(folder)

    def _unregister(self, loaded: Loaded) -> None:
        try:
            if self._describe(loaded):
                self._ask_or_raise("DELETE", "models", loaded.build.name, loaded.place)
        finally:
            if loaded in self._unpacked:
                shutil.rmtree(self._unpacked.pop(loaded), ignore_errors=True)

    def _describe(self, model: Loaded) -> Any:
        is_known, reply = self._admin.ask("GET", "models", model.build.name, model.place)
        return reply[0] if is_known else None

    def _ask_or_raise(self, method: str, *route: str, **query: Any) -> None:
        is_done, reply = self._admin.ask(method, *route, **query)
        if not is_done:
            raise UserError(f"TorchServe refused {method} /{'/'.join(route)}: {_why(reply)}")


def startup_seconds(model: Build, usual: int) -> int:
    """How long a model may take to load. An archive's own limit wins over the server's."""
    own = model.serving.get("startupTimeout")
    return own if isinstance(own, int) else usual


def _usual_place(build: Build) -> str:
    return build.name if build.is_workflow else build.version


def _why(reply: dict[str, Any]) -> str:
    if reply.get("type") == "InvalidKeyException":
        return "the management key has expired; rotate it, and then touch the archive"
    return str(reply.get("message"))


def _longest_wait(workflow: Build) -> int:
    """The most seconds for which a workflow's spec waits for a node."""
    models = workflow.serving.get("models") or {}
    entries = [models, *(entry for entry in models.values() if isinstance(entry, dict))]
    return math.ceil(max(int(entry.get("timeout-ms", 0)) for entry in entries) / 1000)
