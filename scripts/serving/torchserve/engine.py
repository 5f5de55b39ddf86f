"""Running TorchServe's frontend as a child of this process."""

from __future__ import annotations

import ctypes
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psutil
import requests

from ....client.outputs.saving import naming
from ....handlers.torchserve.server_settings import read_properties, write_properties
from ....handlers.unpacking import read_serving_file
from ....media.textfiles import read_text
from ...common import UserError
from ..setup import Setup, private_folder
from .java import find_java
from .log import ServerLog

_KEY_FILE = "key_file.json"  # TorchServe writes its tokens here, in its working folder
_PR_SET_PDEATHSIG = 1


def run(setup: Setup, stop: threading.Event, config: Path | None) -> None:
    """Serve until `stop` is set."""
    java, _ = find_java()
    properties = properties_for(setup, config)
    with private_folder() as folder:
        process = _launch(java, setup, folder, properties)
        try:
            assert process.stdout
            log = ServerLog(process.stdout)
            if _Startup(setup, properties, folder, process, log, stop).wait():
                _publish_keys(setup, folder / _KEY_FILE)
                log.ready = True
                print(setup.ready_line, flush=True)
            while not stop.wait(0.5):
                if process.poll() is not None:
                    raise UserError(
                        f"TorchServe stopped with code {process.returncode}: {log.tail()}"
                    )
        finally:
            _end(process)


def properties_for(setup: Setup, config: Path | None) -> dict[str, str]:
    shipped = Path(__file__).resolve().parents[3] / "config.properties"
    properties = read_properties(shipped.read_text())
    if config:
        text = read_text(config)
        try:
            properties |= read_properties(text)
        except ValueError as error:
            raise UserError(f"{config}: {error}") from None
    # Java would keep a space after a value, and then fail to read a number.
    properties = {name: value.rstrip(" \t") for name, value in properties.items()}
    for name in ("max_request_size", "default_response_timeout", "default_startup_timeout"):
        if not properties[name].isdecimal():
            raise UserError(f"{config}: {name} is {properties[name]!r}, but must be a whole number")
    port = setup.port
    properties |= {
        "inference_address": setup.url,
        "management_address": f"http://127.0.0.1:{port + 1}",
        "metrics_address": f"http://127.0.0.1:{port + 2}",
        "grpc_inference_port": str(port + 3),
        "grpc_management_port": str(port + 4),
        "model_store": str(setup.store),
        "workflow_store": str(setup.store),
        "default_workers_per_model": str(setup.workers),
        "disable_token_authorization": str(setup.key_file is None).lower(),
        "token_expiration_min": str(setup.token_days * 24 * 60),
    }
    if setup.models:
        properties["load_models"] = ",".join(f"{path.stem}={path.name}" for path in setup.models)
    if setup.tls:
        properties |= {"certificate_file": str(setup.tls[0]), "private_key_file": str(setup.tls[1])}
    return properties


def _publish_keys(setup: Setup, written: Path) -> None:
    """Copy the tokens to the key file, and send a later rotation there too."""
    if setup.key_file:
        setup.key_file.write(written.read_bytes(), private=True)
        if not setup.key_file.is_stream:
            written.unlink()
            written.symlink_to(setup.key_file.target)


def _launch(
    java: str, setup: Setup, folder: Path, properties: dict[str, str]
) -> subprocess.Popen[str]:
    settings = folder / "config.properties"
    with naming(settings):
        settings.write_text(write_properties(properties))
    package = find_spec("ts")
    assert package
    assert package.origin
    home = Path(package.origin).parent
    command = [
        java,
        f"-Dmodel_server_home={home.parent}",
        f"-Djava.io.tmpdir={folder}",
        f"-Dlog4j.configurationFile={Path(__file__).with_name('log4j2.xml').as_uri()}",
        # Each workflow request blocks a thread of this pool, which by default has one for each
        # core, so the rest would wait however idle the nodes are.
        "-Djava.util.concurrent.ForkJoinPool.common.parallelism=64",
        *_memory_flags(setup, int(properties["max_request_size"])),
        *properties.get("vmargs", "").split(),
        *("-cp", str(home / "frontend" / "*"), "org.pytorch.serve.ModelServer"),
        *("--python", sys.executable, "-f", str(settings), "-ncs"),
    ]
    # TS_ variables would override the settings above, those that close the server among them.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TS_")}
    return subprocess.Popen(
        command,
        cwd=folder,
        # Huge pages make the copies of a large upload cheap.
        env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} | environment | {"PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    )


def _memory_flags(setup: Setup, request_bytes: int) -> list[str]:
    """An upload arrives in direct memory and waits on the heap, and each gets half.

    One that fits in neither is refused with 507, and the JVM carries on. More memory would only
    make a flood slow, since Netty copies all of an upload again for each 8 MB that it grows.
    """
    total = setup.memory * 2**30 if setup.memory else max(12, 2 * setup.workers) * request_bytes
    half = max(512, int(total / 2**21))
    return [f"-Xmx{half}m", f"-XX:MaxDirectMemorySize={half}m"]


def _die_with_parent() -> None:
    """If this command is killed outright, the JVM follows, and its workers follow the JVM."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _end(process: subprocess.Popen[str]) -> None:
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(3)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # the session is the JVM's own
    process.wait()
    psutil.wait_procs(family, timeout=3)


class _Startup:
    def __init__(
        self,
        setup: Setup,
        properties: dict[str, str],
        folder: Path,
        process: subprocess.Popen[str],
        log: ServerLog,
        stop: threading.Event,
    ) -> None:
        self._setup, self._process, self._log, self._stop = setup, process, log, stop
        self._keys = folder / _KEY_FILE
        self._response_seconds = int(properties["default_response_timeout"])
        self._startup_seconds = int(properties["default_startup_timeout"])
        # An archive's own limit wins over the server's.
        own = (read_serving_file(path).get("startupTimeout") for path in setup.models)
        self._patience = max([self._startup_seconds, *(n for n in own if isinstance(n, int))])

    def wait(self) -> bool:
        """Register the workflows and wait for every worker. False if stopped first."""
        names = {path.stem for path in self._setup.models}
        pool = ThreadPoolExecutor(1)
        registered = None
        deadline = time.monotonic() + self._patience
        try:
            while time.monotonic() < deadline:
                if self._stop.wait(0.2):
                    return False
                if failure := self._log.failure():
                    raise UserError(failure)
                if self._process.poll() is not None:
                    raise UserError(f"TorchServe did not start: {self._log.tail()}")
                with suppress(requests.ConnectionError, json.JSONDecodeError, FileNotFoundError):
                    self._ask("GET", "models")
                    registered = registered or pool.submit(self._register_workflows)
                    if all(map(self._is_ready, names)) and registered.done():
                        registered.result()
                        return True
        finally:
            pool.shutdown(wait=False)
        raise UserError(f"the models did not load in {self._patience} s: {self._log.tail()}")

    def _is_ready(self, name: str) -> bool:
        # TorchServe takes any path with "/token" in it for a rotation, so one letter is encoded.
        reply = self._ask("GET", f"models/%{ord(name[0]):02X}{name[1:]}")
        if not reply.ok:
            raise UserError(f"TorchServe refused {name}.mar: {self._log.tail()}")
        workers = reply.json()[0]["workers"]
        return bool(workers) and all(worker["status"] == "READY" for worker in workers)

    def _register_workflows(self) -> None:
        # TorchServe forgets workflows when it stops, and loads none by itself.
        for path in self._setup.workflows:
            reply = self._ask(
                "POST",
                "workflows",
                url=path.name,
                workflow_name=path.stem,
                # Without these a function node gets 120 s for each, whatever the settings say.
                response_timeout=max(self._response_seconds, _longest_wait(path)),
                startup_timeout=self._startup_seconds,
            )
            if not reply.ok:
                cause = self._log.failure() or reply.json().get("message")
                raise UserError(f"the workflow {path.stem} failed to load: {cause}")

    def _ask(self, method: str, route: str, **query: Any) -> requests.Response:
        headers = {}
        if self._setup.key_file:
            key = json.loads(self._keys.read_text())["management"]["key"]
            headers["Authorization"] = f"Bearer {key}"
        with requests.Session() as session:
            session.trust_env = False  # no proxy for loopback
            url = f"http://127.0.0.1:{self._setup.port + 1}/{route}"
            request = requests.Request(method, url, headers).prepare()
            request.url = f"{url}?{urlencode(query)}"  # preparing would decode the route's letters
            return session.send(request, timeout=self._patience)


def _longest_wait(workflow: Path) -> int:
    """The most seconds for which a workflow's spec waits for a node."""
    models = read_serving_file(workflow).get("models") or {}
    entries = [models, *(entry for entry in models.values() if isinstance(entry, dict))]
    return math.ceil(max(int(entry.get("timeout-ms", 0)) for entry in entries) / 1000)
