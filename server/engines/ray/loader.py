"""Loading and unloading builds on Ray Serve. Each build is an application of its own."""

from __future__ import annotations

import itertools
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import ray
from ray import serve

from ....common.errors import UserError
from ....handlers.unpacking import read_serving_file
from ...gpus import fitting_share
from ...store.builds import Build
from ...store.catalogue import Loaded, Workers
from ...store.watcher import Abandoned
from .replica import Replica

LOGS = {"enable_access_log": False, "log_level": "ERROR"}
_STARTUP_SECONDS = 900
_QUEUE = 100  # requests for each model, as in TorchServe
_TURNS = 8  # a replica takes at least this many requests at once, and they take turns


class RayLoader:
    """A build's place is the name of its application, which has no route of its own.

    Args:
        workers: The fewest replicas of each model.
        most_workers: The most, or None for one on each core.
        threads: How many threads each replica uses.
        stop: Ends every wait when it is set.

    Attributes:
        prefix: What the name of each of its applications starts with.
        handles: For each build, the handle of each of its deployments, by name.
    """

    def __init__(
        self, workers: int, most_workers: int | None, threads: int, stop: threading.Event
    ) -> None:
        self._workers, self._most, self._threads, self._stop = workers, most_workers, threads, stop
        self._sizes: dict[Loaded, int] = {}  # how many deployments each application has
        self._devices: dict[Loaded, frozenset[str]] = {}
        self._numbers = itertools.count()
        self.prefix = f"framelane-{secrets.token_hex(3)}"
        self._deploying = threading.Lock()
        self.handles: dict[Loaded, dict[str, Any]] = {}

    def load_all(self, builds: Sequence[Build]) -> list[Loaded]:
        loaded = [self._new(build) for build in builds]
        self._start(loaded, lambda: False)
        return loaded

    def load(self, build: Build, others: Sequence[Loaded], is_stale: Callable[[], bool]) -> Loaded:
        loaded = self._new(build)
        try:
            self._start([loaded], is_stale)
        except Exception:
            self.unload(loaded)
            raise
        return loaded

    def count_workers(self, targets: Sequence[Loaded]) -> list[Workers]:
        applications = _applications()

        def ready(place: str) -> int:
            units = applications[place]["deployments"].values() if place in applications else ()
            counts = (sum(each["state"] == "RUNNING" for each in u["replicas"]) for u in units)
            return min(counts, default=0)

        return [Workers(ready(t.place), self._devices.get(t, frozenset())) for t in targets]

    def _start(self, loaded: Sequence[Loaded], is_stale: Callable[[], bool]) -> None:
        with self._deploying:
            self._sizes |= {each: len(_deployments(each.build)) for each in loaded}
            options = self._options(sum(self._sizes[each] for each in loaded))
            targets = [
                serve.RunTarget(self._application(each.build, options), each.place, None, LOGS)
                for each in loaded
            ]
            serve.run_many(
                targets,
                wait_for_ingress_deployment_creation=False,
                wait_for_applications_running=False,
            )
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not _are_running(each.place for each in loaded):
            # Each look costs Ray's controller time for every deployment, on the same cores.
            if self._stop.wait(0.2 + 0.1 * sum(self._sizes.values())) or is_stale():
                raise Abandoned
            if time.monotonic() > deadline:  # Ray would wait for ever for room that never comes
                message = f"Ray found no room for the workers in {_STARTUP_SECONDS} s"
                raise UserError(f"{message}; lower --workers, or free the cluster's cores and GPUs")
        for each in loaded:
            self.handles[each] = handles = {
                name: serve.get_deployment_handle(name, each.place).options(stream=True)
                for name in _deployments(each.build)
            }
            devices = (next(handle.device.remote()) for handle in handles.values())
            self._devices[each] = frozenset(filter(None, devices))

    def is_busy(self, loaded: Loaded) -> bool:
        return False  # the gateway is the only way in

    def unload(self, loaded: Loaded) -> None:
        self._close_handles(loaded)
        serve.delete(loaded.place)
        self._sizes.pop(loaded, None)
        self._devices.pop(loaded, None)

    def close(self, is_shared: bool) -> None:
        """Stop the handles' threads. A cluster that `is_shared` is rid of the builds too."""
        for loaded in list(self._sizes):
            (self.unload if is_shared else self._close_handles)(loaded)

    def _close_handles(self, loaded: Loaded) -> None:
        for handle in self.handles.pop(loaded, {}).values():
            handle.shutdown()

    def _new(self, build: Build) -> Loaded:
        """The number tells it from the same build, which may still be finishing its requests."""
        number = next(self._numbers)
        return Loaded(build, f"{self.prefix}-{number}-{build.path.name}-{build.digest}")

    def _options(self, added: int) -> dict[str, Any]:
        """What is the same for the `added` deployments that are about to start."""
        total, free = ray.cluster_resources(), ray.available_resources()
        full = max(self._workers, int(total.get("CPU", 1)) // self._threads)

        def share(resource: str) -> float:
            """Models share the machines, as on TorchServe: all fit, each with a replica a core.

            Half is left over, so that a new build can load beside the one that it replaces.
            """
            fair = total.get(resource, 0) / sum(self._sizes.values())
            part = min(fair, free.get(resource, 0) / added) / (2 * full)
            return min(1, max(0.0001, math.floor(1e4 * part) / 1e4)) if fair else 0

        return {
            "max_queued_requests": _QUEUE,
            "max_constructor_retry_count": 2,  # an archive that does not load is soon reported
            "health_check_period_s": 2,
            "graceful_shutdown_wait_loop_s": 0.2,
            "ray_actor_options": {
                "num_cpus": share("CPU"),
                "num_gpus": fitting_share(share("GPU")),
            },
            "autoscaling_config": {
                "min_replicas": self._workers,
                "max_replicas": max(self._most or full, self._workers),
                "target_ongoing_requests": 2,
            },
        }

    def _application(self, build: Build, options: dict[str, Any]) -> Any:
        stored = {path: ray.put(path.read_bytes()) for path in set(build.files)}
        deployments = _deployments(build)

        def bound(name: str, *others: Any) -> Any:
            archive, function = deployments[name]
            batch = 1 if function else int(read_serving_file(archive).get("batchSize", 1))
            most = max(_TURNS, 2 * batch)
            deployment = serve.deployment(Replica, name=name, max_ongoing_requests=most, **options)
            return deployment.bind(name, [stored[archive]], function, self._threads, *others)

        first, *rest = deployments
        return bound(first, *map(bound, rest))


def _applications() -> dict[str, Any]:
    """What `serve.status` says, as plain data.

    That call builds configs, which is not thread-safe, so it would fail a deployment beside it.
    """
    return dict(serve.context._get_global_client().get_serve_details()["applications"])


def _are_running(places: Iterable[str]) -> bool:
    applications = _applications()
    for place in places:
        application = applications[place]
        if application["status"] == "DEPLOY_FAILED":
            units = application["deployments"].items()
            failed = ((name, unit) for name, unit in units if unit["status"] == "DEPLOY_FAILED")
            name, unit = next(failed, (place, application))
            raise UserError(f"{name} failed to load: {unit['message'].strip().splitlines()[-1]}")
        if application["status"] != "RUNNING":
            return False
    return True


def _deployments(build: Build) -> dict[str, tuple[Path, str | None]]:
    """The archive of the model or of each node, with the function if that is what a node is."""
    if not build.is_workflow:
        return {build.name: (build.path, None)}
    models = {node: (archive, None) for node, archive in build.members.items()}
    return {f"{build.name}__{node}": models.get(node, (build.path, node)) for node in build.graph}
