"""The checks of `framelane doctor`. They load without the server extra."""

from __future__ import annotations

import platform
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..common.console import say
from ..common.errors import UserError
from ..common.imports import need_server_extra
from ..handlers.unpacking import check_archive
from ..media.threads import cores
from ..wire.errors import ConfigError
from .engines.torchserve.java import find_java
from .gpus import count_gpus
from .setup import busy_port, find_builds
from .store.builds import list_archives
from .telemetry import silence_here


def check_machine(store: Path, port: int) -> bool:
    """Print a line for each check, and return whether all that is needed is there."""
    say(f"ok    Python {platform.python_version()}, {cores()} cores")
    needed = [_report("FAIL", _decoder)]
    # A client has no need of the server's parts, so their absence is no fault.
    if find_spec("ts"):
        needed += [_report("FAIL", check) for check in (_server, _torch, _java)]
        if count_gpus():
            if names := _onnx_only(store):
                needed.append(_report("FAIL", lambda: _onnx_gpu(", ".join(names))))
            else:
                _report("note", lambda: _onnx_gpu("a model packed from .onnx"))
        _report("note", lambda: _archives(store))
        _report("note", lambda: _ports(port))
    else:
        _report("note", _server)
    return all(needed)


def _report(failure: str, check: Callable[[], str]) -> bool:
    try:
        say(f"ok    {check()}")
    except Exception as error:
        say(f"{failure:<6}{error}")
        return False
    return True


def _versions(*packages: str) -> str:
    return ", ".join(f"{package} {metadata.version(package)}" for package in packages)


def _decoder() -> str:
    av = import_module("av")
    for codec in ("h264", "hevc", "vp9", "libdav1d"):
        if codec not in av.codecs_available:
            raise UserError(f"PyAV has no {codec} decoder; install its wheel: pip install -U av")
    return f"{_versions('av', 'simplejpeg')}, OpenCV {import_module('cv2').__version__}"


def _server() -> str:
    need_server_extra("serving")
    if metadata.version("torchserve") != "0.12.0":
        raise UserError("Framelane needs TorchServe 0.12.0; run: pip install torchserve==0.12.0")
    # The module comes from any of several packages, such as onnxruntime-gpu.
    return f"{_versions('torchserve')}, onnxruntime {_onnxruntime().__version__}"


def _onnxruntime() -> Any:
    silence_here()
    return import_module("onnxruntime")


def _onnx_only(store: Path) -> list[str]:
    """The models in the store that only ONNX Runtime can run."""
    names = []
    for archive in list_archives(store) if store.is_dir() else ():
        with suppress(ConfigError):  # `_archives` reports it
            files = set(check_archive(archive))
            if "model.onnx" in files and not files & {"model.pt2", "model.pt"}:
                names.append(archive.stem)
    return names


def _onnx_gpu(models: str) -> str:
    if "CUDAExecutionProvider" not in _onnxruntime().get_available_providers():
        raise UserError(
            f"{models} would run on the CPU, since this onnxruntime cannot use the GPU; run: "
            "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
        )
    return "onnxruntime is built for CUDA; `framelane models` shows where each model runs"


def _torch() -> str:
    torch = import_module("torch")
    try:
        import_module("torchvision")
    except (ImportError, RuntimeError) as error:
        message = f"torchvision does not load ({error}); install the release made for this torch"
        raise UserError(message) from None
    if count_gpus() and not torch.cuda.is_available():
        raise UserError(
            f"torch {torch.__version__} cannot use this machine's GPU, so every model would run on "
            "the CPU; install a build for the driver's CUDA, or set CUDA_VISIBLE_DEVICES=-1"
        )
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{_versions('torch', 'torchvision')}, {device}"


def _java() -> str:
    java, version = find_java()
    return f"Java {version} at {java}"


def _archives(store: Path) -> str:
    return f"{store} holds {', '.join(build.path.name for build in find_builds(store))}"


def _ports(port: int) -> str:
    if busy := busy_port("127.0.0.1", port):
        raise UserError(f"port {busy} is in use, perhaps by a server; start another with --port")
    return f"ports {port} to {port + 4} are free"
