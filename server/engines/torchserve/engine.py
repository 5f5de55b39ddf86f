"""Serving a store on TorchServe, from the JVM's start to its end."""

from __future__ import annotations

import json
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ....common.errors import UserError
from ....handlers.unpacking import read_serving_file
from ....web.keys import Keys
from ...gateway.uploads import MemoryBudget
from ...setup import Setup, private_folder
from ...store.catalogue import Loaded
from ..lifecycle import RunningEngine, serve_behind_gateway, serve_directly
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
            admin = Admin(address, keys, _patience(setup, properties))
            engine = _TorchServe(setup, process, admin, log, properties, folder, stop)
            engine.blocking = proxy.blocking
            if not engine.wait_until_loaded(read_keys):
                return
            request_bytes = int(properties["max_request_size"])
            running = RunningEngine(
                loaded=[Loaded(b, b.name if b.is_workflow else b.version) for b in setup.builds],
                loader=engine,
                answerer=proxy,
                manager=proxy,
                budget=MemoryBudget.within(setup.memory_bytes(request_bytes), request_bytes),
                keys=keys,
                publish_keys=engine.publish_keys,
                check=engine.check,
                origins=properties.get("cors_allowed_origin", "").split(","),
            )
            (serve_directly if setup.direct else serve_behind_gateway)(setup, stop, running)
        finally:
            jvm.end(process)


def _patience(setup: Setup, properties: dict[str, str]) -> int:
    """The seconds that the start may take. An archive's own limit wins over the server's."""
    own = (read_serving_file(path).get("startupTimeout") for path in setup.models)
    return max(
        [int(properties["default_startup_timeout"]), *(n for n in own if isinstance(n, int))]
    )


class _TorchServe(TorchServeLoader):
    """A JVM that has been launched with the store's models."""

    def __init__(
        self,
        setup: Setup,
        process: subprocess.Popen[str],
        admin: Admin,
        log: ServerLog,
        properties: dict[str, str],
        folder: Path,
        stop: threading.Event,
    ) -> None:
        super().__init__(admin, log, properties, folder, stop)
        self._setup, self._process = setup, process

    def wait_until_loaded(self, read_keys: Callable[[], None]) -> bool:
        """Register the workflows and wait for every worker. False if stopped first."""
        waiting = [build for build in self._setup.builds if not build.is_workflow]
        pool = ThreadPoolExecutor(1)
        registered = None
        deadline = time.monotonic() + self._admin.patience
        try:
            while time.monotonic() < deadline:
                if self._stop.wait(0.2):
                    return False
                if failure := self._log.failure():
                    raise UserError(failure)
                if self._process.poll() is not None:
                    raise UserError(f"TorchServe did not start: {self._log.tail()}")
                with suppress(ConnectionError, FileNotFoundError, json.JSONDecodeError):
                    self._admin.ask("GET", "models")
                    read_keys()  # they are written before it listens
                    registered = registered or pool.submit(self._register_workflows)
                    waiting = [b for b in waiting if not self.is_ready(b.name, b.version)]
                    if not waiting and registered.done():
                        registered.result()
                        self._log.release()
                        return True
        finally:
            pool.shutdown(wait=False)
        raise UserError(f"the models did not load in {self._admin.patience} s: {self._log.tail()}")

    def publish_keys(self) -> None:
        """Copy the tokens to the key file, and send a later rotation there too."""
        if key_file := self._setup.key_file:
            written = self._folder / _KEY_FILE
            key_file.write(written.read_bytes(), private=True)
            if not key_file.is_stream:
                written.unlink()
                written.symlink_to(key_file.target)

    def check(self) -> None:
        if (code := self._process.poll()) is not None:
            raise UserError(f"TorchServe stopped with code {code}: {self._log.tail()}")

    def _register_workflows(self) -> None:
        # TorchServe forgets workflows when it stops, and loads none by itself.
        for path in self._setup.workflows:
            self.register_workflow(path, path.stem)
