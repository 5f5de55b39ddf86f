"""Serving on an engine that has loaded the store, with the gateway and the store watcher."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import uvloop

from ...web.access import Access
from ...web.addresses import own_names
from ...web.keys import Keys
from ...web.listener import Listener, bind, listening
from ..gateway.app import InferencePort
from ..gateway.calls import Answerer, Manager
from ..gateway.management import ManagementPort, MetricsPort
from ..gateway.uploads import MemoryBudget
from ..setup import Setup
from ..store.catalogue import LiveBuilds, Loaded
from ..store.watcher import Loader, StoreWatcher

_LOOK_SECONDS = 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class RunningEngine:
    """TorchServe or Ray, with every build of the start loaded.

    Attributes:
        loaded: The builds of the start.
        loader: Loads and unloads later builds.
        answerer: Answers the calls of the inference and metrics ports.
        budget: The memory that it has for requests.
        keys: The keys of this start.
        publish_keys: Writes the key file, if auth is on.
        check: Raises UserError if the engine has stopped.
        manager: Answers the management port's calls, if there is such a port.
        has_metrics: Whether it has a metrics port. A Ray cluster has its own, on each node.
        origins: The sites that the engine's own settings allow.
    """

    loaded: Sequence[Loaded]
    loader: Loader
    answerer: Answerer
    budget: MemoryBudget
    keys: Keys
    publish_keys: Callable[[], None]
    check: Callable[[], None] = lambda: None
    manager: Manager | None = None
    has_metrics: bool = True
    origins: Sequence[str] = ()


def serve_behind_gateway(setup: Setup, stop: threading.Event, engine: RunningEngine) -> None:
    """Open the ports, say that the server is ready, and follow the store until `stop` is set."""
    catalogue = LiveBuilds()
    for each in engine.loaded:
        catalogue.put(each.build.path.name, each)
    keys = engine.keys if setup.key_file else None
    origins = [*setup.origins, *engine.origins]
    local = Access(keys, setup.tokens, origins, setup.hosts)
    access = Access(keys, setup.tokens, origins, own_names(setup.host, setup.hosts, bool(keys)))
    inference = InferencePort(access, engine.budget, catalogue, engine.answerer)
    listeners = [Listener(inference, bind(setup.host, setup.port), setup.tls)]
    if engine.manager:
        management = ManagementPort(local, catalogue, engine.manager)
        listeners.append(Listener(management, bind("127.0.0.1", setup.port + 1)))
    if engine.has_metrics:
        listeners.append(
            Listener(MetricsPort(local, engine.answerer), bind("127.0.0.1", setup.port + 2))
        )
    watcher = StoreWatcher(setup.store, catalogue, engine.loader, stop)
    with listening(listeners, engine.answerer.opened(), uvloop.run) as check_gateway:
        _announce_and_wait(setup, stop, engine, check_gateway, watcher.look)


def serve_directly(setup: Setup, stop: threading.Event, engine: RunningEngine) -> None:
    """Say that an engine with ports of its own is ready, and wait until `stop` is set."""
    _announce_and_wait(setup, stop, engine)


def _announce_and_wait(
    setup: Setup, stop: threading.Event, engine: RunningEngine, *chores: Callable[[], None]
) -> None:
    engine.publish_keys()
    print(setup.ready_line, flush=True)
    while not stop.wait(_LOOK_SECONDS):
        for chore in (engine.check, *chores):
            chore()
