"""Running TorchServe's frontend as a child of this process."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
import requests

from ...handlers.settings import read_properties
from ..common import UserError
from .java import find_java
from .log import ServerLog
from .setup import Setup, private_folder

_STARTUP_SECONDS = 900
_PR_SET_PDEATHSIG = 1


def run(setup: Setup, stop: threading.Event, config: Path | None) -> None:
    """Serve until `stop` is set."""
    java, _ = find_java()
    with private_folder() as folder:
        process = _launch(java, setup, folder, config)
        try:
            assert process.stdout
            log = ServerLog(process.stdout)
            if _Startup(setup, process, log, stop).wait():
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
    shipped = Path(__file__).resolve().parents[2] / "config.properties"
    properties = read_properties(shipped.read_text())
    if config:
        properties |= read_properties(config.read_text())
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


def _launch(java: str, setup: Setup, folder: Path, config: Path | None) -> subprocess.Popen[str]:
    properties = properties_for(setup, config)
    settings = folder / "config.properties"
    # Java reads this file as Latin-1, with \u escapes, which is how JSON spells the rest too.
    settings.write_text("".join(f"{k}={json.dumps(v)[1:-1]}\n" for k, v in properties.items()))
    if setup.key_file:
        setup.key_file.touch(0o600)
        (folder / "key_file.json").symlink_to(setup.key_file)  # TorchServe writes only here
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
        self, setup: Setup, process: subprocess.Popen[str], log: ServerLog, stop: threading.Event
    ) -> None:
        self._setup, self._process, self._log, self._stop = setup, process, log, stop

    def wait(self) -> bool:
        """Register the workflows and wait for every worker. False if stopped first."""
        names = {path.stem for path in self._setup.models}
        pool = ThreadPoolExecutor(1)
        registered = None
        try:
            for _ in range(_STARTUP_SECONDS * 5):
                if self._stop.wait(0.2):
                    return False
                if failure := self._log.failure():
                    raise UserError(failure)
                if self._process.poll() is not None:
                    raise UserError(f"TorchServe did not start: {self._log.tail()}")
                with suppress(requests.ConnectionError, json.JSONDecodeError):
                    self._ask("GET", "models")
                    registered = registered or pool.submit(self._register_workflows)
                    if all(map(self._is_ready, names)) and registered.done():
                        registered.result()
                        return True
        finally:
            pool.shutdown(wait=False)
        raise UserError(f"the models did not load in {_STARTUP_SECONDS} s: {self._log.tail()}")

    def _is_ready(self, name: str) -> bool:
        reply = self._ask("GET", f"models/{name}")
        if not reply.ok:
            raise UserError(f"TorchServe refused {name}.mar: {self._log.tail()}")
        workers = reply.json()[0]["workers"]
        return bool(workers) and all(worker["status"] == "READY" for worker in workers)

    def _register_workflows(self) -> None:
        # TorchServe forgets workflows when it stops, and loads none by itself.
        for path in self._setup.workflows:
            reply = self._ask("POST", "workflows", url=path.name, workflow_name=path.stem)
            if not reply.ok:
                cause = self._log.failure() or reply.json().get("message")
                raise UserError(f"the workflow {path.stem} failed to load: {cause}")

    def _ask(self, method: str, route: str, **query: Any) -> requests.Response:
        headers = {}
        if self._setup.key_file:
            key = json.loads(self._setup.key_file.read_text())["management"]["key"]
            headers["Authorization"] = f"Bearer {key}"
        with requests.Session() as session:
            session.trust_env = False  # no proxy for loopback
            url = f"http://127.0.0.1:{self._setup.port + 1}/{route}"
            return session.request(
                method, url, params=query, headers=headers, timeout=_STARTUP_SECONDS
            )
