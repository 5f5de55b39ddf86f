"""Running TorchServe's frontend as a child of this process."""

from __future__ import annotations

import ctypes
import os
import platform
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import javaproperties
import psutil

from ....common.errors import UserError
from ....common.folders import owned_by
from ....common.output_files import naming
from ....common.text_files import read_text
from ...gpus import visible_devices
from ...setup import Setup
from ...telemetry import quiet_environment
from . import worker
from .patches import write_patched_classes

_PR_SET_PDEATHSIG = 1
# A batch must fit in one of Netty's buffers, which hold less than 2 GiB.
_MOST_HEAP_MIB = 2000


def has_unix_sockets() -> bool:
    """Whether TorchServe ships the native code that Unix sockets need on this machine."""
    machines = {"linux": ("x86_64", "aarch64"), "darwin": ("x86_64",)}
    return platform.machine() in machines.get(sys.platform, ())


def socket_path(folder: Path, port: str) -> str:
    """Where TorchServe has its inference, management or metrics `port` behind the gateway."""
    return str(folder / f"{port}.sock")


def properties_for(setup: Setup, config: Path | None) -> dict[str, str]:
    """The shipped settings, under those of `--ts-config`, under those of the flags."""
    shipped = Path(__file__).resolve().parents[3] / "config.properties"
    properties: dict[str, str] = javaproperties.loads(shipped.read_text())
    if config:
        text = read_text(config)
        try:
            properties |= javaproperties.loads(text)
        except ValueError as error:
            raise UserError(rf"{config}: {error}; write a backslash as \\") from None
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
        "use_native_io": str(has_unix_sockets()).lower(),
        "prefer_direct_buffer": "true",  # `_memory_flags` says why
        "model_store": str(setup.store),
        "workflow_store": str(setup.store),
        "default_workers_per_model": str(setup.workers),
        "disable_token_authorization": str(setup.key_file is None).lower(),
        "token_expiration_min": str(setup.token_days * 24 * 60),
    }
    if setup.models:
        properties["load_models"] = ",".join(f"{b.name}={b.path.name}" for b in setup.models)
    if setup.tls and setup.direct:
        properties |= {"certificate_file": str(setup.tls[0]), "private_key_file": str(setup.tls[1])}
    return properties


def launch(
    java: str, setup: Setup, folder: Path, properties: dict[str, str], variables: dict[str, str]
) -> subprocess.Popen[str]:
    """Start the JVM in `folder`, with `variables` added to its workers' environment."""
    settings = folder / "config.properties"
    with naming(settings):
        settings.write_text(javaproperties.dumps(properties, timestamp=False))
    package = find_spec("ts")
    assert package
    assert package.origin
    home = Path(package.origin).parent
    patched = write_patched_classes(home / "frontend", folder / "classes", not setup.direct)
    classes = [patched, home / "frontend" / "*"]
    for_jvm, for_workers = visible_devices()
    python = _write_python(folder, for_workers)
    command = [
        java,
        f"-Dmodel_server_home={home.parent}",
        f"-Djava.io.tmpdir={folder}",
        f"-Dlog4j.configurationFile={Path(__file__).with_name('log4j2.xml').as_uri()}",
        # Each workflow request blocks a thread of this pool, which by default has one for each
        # core, so the rest would wait however idle the nodes are.
        "-Djava.util.concurrent.ForkJoinPool.common.parallelism=64",
        # The JVM only passes bytes on. Its optimising compiler gains nothing at that, and would
        # take a tenth of two cores for the first few hundred requests.
        "-XX:TieredStopAtLevel=1",
        "-XX:+PerfDisableSharedMem",  # or a killed JVM leaves a file in /tmp
        *_memory_flags(setup, int(properties["max_request_size"])),
        *properties.get("vmargs", "").split(),
        *("-cp", os.pathsep.join(map(str, classes)), "org.pytorch.serve.ModelServer"),
        *("--python", python, "-f", str(settings), "-ncs"),
    ]
    # TS_ variables would override the settings above, those that close the server among them.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TS_")}
    environment |= quiet_environment(folder) | owned_by(folder) | variables | for_jvm
    environment["PYTHONUNBUFFERED"] = "1"
    return subprocess.Popen(
        command,
        cwd=folder,
        # Huge pages make the copies of a large upload cheap.
        env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    )


def _memory_flags(setup: Setup, request_bytes: int) -> list[str]:
    """Limits under which a batch can always be sent to its worker.

    TorchServe copies a batch into one buffer, and if that does not fit, it says nothing and the
    worker waits for minutes. So bodies wait on the heap, which bounds a batch and refuses the rest
    with 507. The buffer is in direct memory, which has room for it twice, as it grows by copying.
    """
    heap = min(setup.memory_bytes(request_bytes) * 2 // 3 // 2**20, _MOST_HEAP_MIB)
    flags = [f"-Xmx{heap}m", f"-XX:MaxDirectMemorySize={2 * heap + 512}m"]
    # Uploads would otherwise arrive in direct memory. Behind the gateway, no large one arrives.
    return [*flags, "-Dio.netty.noPreferDirect=true"] if setup.direct else flags


def _write_python(folder: Path, variables: dict[str, str]) -> str:
    """Write the program that TorchServe takes for Python, and starts its workers with."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    command = shlex.join([sys.executable, "-P", worker.__file__])
    script = folder / "python"
    script.write_text(f'#!/bin/sh\n{exports}exec {command} "$@"\n')
    script.chmod(0o700)
    return str(script)


def _die_with_parent() -> None:
    """If this command is killed outright, the JVM follows, and its workers follow the JVM."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def end(process: subprocess.Popen[str]) -> None:
    """Stop the JVM and every worker."""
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
