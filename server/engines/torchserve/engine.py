"""Serving a store on TorchServe, from the JVM's start to its end."""

from __future__ import annotations

import threading
from pathlib import Path

from ...setup import Setup, private_folder
from ..lifecycle import RunningEngine, serve
from . import jvm
from .admin import Admin
from .java import find_java
from .loader import TorchServeLoader, startup_seconds
from .log import ServerLog
from .proxy import Proxy

# Registering a workflow holds one of these until its nodes have loaded, so there are many.
_NETWORK_THREADS = "32"


def run(setup: Setup, stop: threading.Event, config: Path | None) -> None:
    """Serve until `stop` is set. `config` is the file of `--ts-config`."""
    java, _ = find_java()
    properties = jvm.properties_for(setup, config)
    usual = int(properties["default_startup_timeout"])
    timeout = max([usual, *(startup_seconds(build, usual) for build in setup.models)])
    model_api = properties["enable_model_api"].lower() == "true"
    with private_folder() as folder:
        log, admin = ServerLog(), Admin(folder, setup.port + 1 if setup.direct else None, timeout)
        proxy = Proxy(folder, setup.workers, log, model_api, admin.read_keys)
        if not setup.direct:
            properties.setdefault("number_of_netty_threads", _NETWORK_THREADS)
            for name in ("inference", "management", "metrics"):
                properties[f"{name}_address"] = f"unix:{jvm.socket_path(folder, name)}"
        running = RunningEngine(
            loader=TorchServeLoader(admin, log, properties, folder, stop, proxy.blocking),
            answerer=proxy,
            manage=proxy.manage,
            metrics=proxy.metrics,
            request_bytes=int(properties["max_request_size"]),
            keys=admin.keys,
            publish_keys=admin.publish_keys,
            check=log.check_running,
            origins=properties.get("cors_allowed_origin", "").split(","),
        )
        variables = {} if setup.direct else proxy.environment
        process = jvm.launch(java, setup, folder, properties, variables)
        try:
            log.follow(process)
            serve(setup, stop, running)
        finally:
            jvm.end(process)
