"""Serving on an engine that has started: loading the store, the gateway and the store watcher."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import uvloop

from ...common.output_files import OutputFile
from ...web.access import Access
from ...web.keys import Keys
from ...web.listener import Listener, bind, listening
from ..gateway.app import InferencePort
from ..gateway.calls import Answerer, Route
from ..gateway.management import ManagementPort, MetricsPort
from ..gateway.uploads import MemoryBudget
from ..setup import Setup
from ..store.catalogue import LiveBuilds
from ..store.watcher import Abandoned, Loader, StoreWatcher

_POLL_SECONDS = 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class RunningEngine:
    """TorchServe or Ray, once it has been started.

    Attributes:
        loader: Loads and unloads builds.
        answerer: Answers the calls of the inference port.
        request_bytes: The most that one request may hold.
        keys: The keys of this start.
        publish_keys: Writes those to the key file.
        check: Raises UserError if the engine has stopped.
        manage: Answers the management port's calls, if there is such a port.
        metrics: Answers those of the metrics port. A Ray cluster has its own, on each node.
        origins: The sites that the engine's own settings allow.
    """

    loader: Loader
    answerer: Answerer
    request_bytes: int
    keys: Keys
    publish_keys: Callable[[OutputFile], None]
    check: Callable[[], None] = lambda: None
    manage: Route | None = None
    metrics: Route | None = None
    origins: Sequence[str] = ()


def serve(setup: Setup, stop: threading.Event, engine: RunningEngine) -> None:
    """Load the store, open the ports, and follow the store until `stop` is set."""
    try:
        catalogue = LiveBuilds(engine.loader.load_all(setup.builds))
    except Abandoned:
        return
    if setup.direct:
        _announce_and_wait(setup, stop, engine)
        return
    keys = engine.keys if setup.key_file else None
    origins = [*setup.origins, *engine.origins]
    local = Access(keys, setup.tokens, origins, setup.hosts)
    access = Access(keys, setup.tokens, origins, setup.own_names)
    # The gateway and the engine each hold a copy of a body.
    budget = MemoryBudget(setup.memory_bytes(engine.request_bytes) * 2 // 5, engine.request_bytes)
    inference = InferencePort(access, budget, catalogue, engine.answerer)
    listeners = [Listener(inference, bind(setup.host, setup.port), setup.tls)]
    if engine.manage:
        management = ManagementPort(local, catalogue, engine.manage)
        listeners.append(Listener(management, bind("127.0.0.1", setup.port + 1)))
    if engine.metrics:
        metrics = MetricsPort(local, engine.metrics)
        listeners.append(Listener(metrics, bind("127.0.0.1", setup.port + 2)))
    watcher = StoreWatcher(setup.store, catalogue, engine.loader, stop)
    with listening(listeners, engine.answerer.opened(), uvloop.run) as check_gateway:
        _announce_and_wait(setup, stop, engine, check_gateway, watcher.poll)


def _announce_and_wait(
    setup: Setup, stop: threading.Event, engine: RunningEngine, *periodic: Callable[[], None]
) -> None:
    """Say that the server is ready, and call each of `periodic` until `stop` is set."""
    if setup.key_file:
        engine.publish_keys(setup.key_file)
    print(setup.ready_line, flush=True)
    while not stop.wait(_POLL_SECONDS):
        for call in (engine.check, *periodic):
            call()
