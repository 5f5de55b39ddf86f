"""Serving a store on TorchServe, from the JVM's start to its end."""

from __future__ import annotations

import json
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from ....common.errors import UserError
from ....common.output_files import OutputFile
from ....handlers.unpacking import read_serving_file
from ....web.keys import Keys
from ...setup import Setup, private_folder
from ...store.catalogue import Loaded
from ..lifecycle import RunningEngine, announce_and_wait, serve_behind_gateway
from . import jvm
from .admin import Admin
from .java import find_java
from .loader import TorchServeLoader
from .log import ServerLog
from .proxy import Proxy

_KEY_FILE = "key_file.json"  # TorchServe writes its tokens here, in its working folder
# Registering a workflow holds one of these until its nodes have loaded, so there are many.
_NETWORK_THREADS = "32"


def run(setup: Setup, stop: threading.Event, config: Path | None) -> None:
    """Serve until `stop` is set. `config` is the file of `--ts-config`."""
    java, _ = find_java()
    properties, keys = jvm.properties_for(setup, config), Keys()
    with private_folder() as folder:

        def read_keys() -> None:
            if setup.key_file:
                with suppress(OSError, ValueError):  # the user may have moved the file away
                    keys.read((folder / _KEY_FILE).read_bytes())

        model_api = properties["enable_model_api"].lower() == "true"
        log = ServerLog()
        proxy = Proxy(folder, setup.workers, log, model_api, read_keys)
        if not setup.direct:
            properties.setdefault("number_of_netty_threads", _NETWORK_THREADS)
            properties |= {
                "inference_address": f"unix:{proxy.inference_socket}",
                "management_address": f"unix:{proxy.management_socket}",
                "metrics_address": f"unix:{proxy.metrics_socket}",
            }
        variables = {} if setup.direct else proxy.environment
        process = jvm.launch(java, setup, folder, properties, variables)
        try:
            assert process.stdout
            log.follow(process.stdout)
            address = setup.port + 1 if setup.direct else proxy.management_socket
            admin = Admin(address, keys, _startup_timeout(setup, properties))
            loader = TorchServeLoader(admin, log, properties, folder, stop, proxy.blocking)
            if not _wait_until_loaded(setup, stop, process, admin, log, loader, read_keys):
                return

            def check() -> None:
                if (code := process.poll()) is not None:
                    raise UserError(f"TorchServe stopped with code {code}: {log.tail()}")

            running = RunningEngine(
                loaded=[Loaded(b, b.name if b.is_workflow else b.version) for b in setup.builds],
                loader=loader,
                answerer=proxy,
                manage=proxy.manage,
                metrics=proxy.metrics,
                request_bytes=int(properties["max_request_size"]),
                keys=keys,
                publish_keys=partial(_publish_keys, folder / _KEY_FILE),
                check=check,
                origins=properties.get("cors_allowed_origin", "").split(","),
            )
            (announce_and_wait if setup.direct else serve_behind_gateway)(setup, stop, running)
        finally:
            jvm.end(process)


def _startup_timeout(setup: Setup, properties: dict[str, str]) -> int:
    """The seconds that the start may take. An archive's own limit wins over the server's."""
    own = (read_serving_file(build.path).get("startupTimeout") for build in setup.models)
    return max(
        [int(properties["default_startup_timeout"]), *(n for n in own if isinstance(n, int))]
    )


def _wait_until_loaded(
    setup: Setup,
    stop: threading.Event,
    process: subprocess.Popen[str],
    admin: Admin,
    log: ServerLog,
    loader: TorchServeLoader,
    read_keys: Callable[[], None],
) -> bool:
    """Register the workflows and wait for every worker. False if stopped first."""
    waiting, pool, registered = setup.models, ThreadPoolExecutor(1), None
    deadline = time.monotonic() + admin.timeout

    def register_workflows() -> None:
        # TorchServe forgets workflows when it stops, and loads none by itself.
        for build in setup.workflows:
            loader.register_workflow(build.path, build.name)

    try:
        while time.monotonic() < deadline:
            if stop.wait(0.2):
                return False
            if failure := log.failure():
                raise UserError(failure)
            if process.poll() is not None:
                raise UserError(f"TorchServe did not start: {log.tail()}")
            with suppress(ConnectionError, FileNotFoundError, json.JSONDecodeError):
                admin.ask("GET", "models")
                read_keys()  # they are written before it listens
                registered = registered or pool.submit(register_workflows)
                waiting = [b for b in waiting if not loader.is_ready(b.name, b.version)]
                if not waiting and registered.done():
                    registered.result()
                    log.release()
                    return True
    finally:
        pool.shutdown(wait=False)
    raise UserError(f"the models did not load in {admin.timeout} s: {log.tail()}")


def _publish_keys(written: Path, key_file: OutputFile) -> None:
    """Copy the tokens that TorchServe has `written` to the key file, and later rotations too."""
    key_file.write(written.read_bytes(), private=True)
    if not key_file.is_stream:
        written.unlink()
        written.symlink_to(key_file.target)
