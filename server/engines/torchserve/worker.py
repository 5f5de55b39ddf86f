"""What TorchServe starts in place of its worker: the same worker, with a few things added.

It runs the installed Framelane in place of an archive's own copy. For stock models too, it fetches
the large bodies that the gateway has kept out of the JVM, shows when it is at work, and says on
which device its model runs. It also logs less.
"""

from __future__ import annotations

import fcntl
import functools
import importlib
import json
import logging
import os
import runpy
import socket
import struct
import sys
import types
from pathlib import Path
from typing import Any

SOCKET_VARIABLE = "FRAMELANE_BODY_SOCKET"
PREFIX_VARIABLE = "FRAMELANE_BODY_PREFIX"
# The gateway answers a reference with a length and a body. A length of 0 says that the caller left.
LENGTH = struct.Struct("!Q")
DEVICE_MARK = "[DEVICE]"

_ERROR = {"code": "abandoned", "message": "the caller left", "node": "gateway"}


@functools.cache
def _gateway() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ[SOCKET_VARIABLE])
    return connection


def _receive(count: int) -> bytearray:
    data = bytearray(count)
    rest = memoryview(data)
    while rest:
        # In one call, since each would wait for the interpreter lock while other requests run.
        if not (got := _gateway().recv_into(rest, len(rest), socket.MSG_WAITALL)):
            sys.exit("The gateway has gone.")
        rest = rest[got:]
    return data


def fetch_bodies(prefix: bytes) -> None:
    """Make the worker read each value that starts with `prefix` as a reference to a body."""
    from ts.protocol import otf_message_handler as protocol
    from ts.service import Service

    read_value, read_request = protocol._retrieve_buffer, protocol._retrieve_request
    predict, is_whole = Service.predict, True

    def value(connection: socket.socket, length: int) -> bytearray:
        nonlocal is_whole
        data: bytearray = read_value(connection, length)
        if data.startswith(prefix):
            _gateway().sendall(data + b"\n")
            data = _receive(LENGTH.unpack(_receive(LENGTH.size))[0])
            is_whole &= bool(data)
        return data

    def request(connection: socket.socket) -> Any:
        nonlocal is_whole
        is_whole = True
        fields = read_request(connection)
        return fields and fields | {"is_whole": is_whole}

    def predict_whole(service: Any, batch: list[dict[str, Any]]) -> Any:
        """A request whose caller has left has no body, which could fail the rest of its batch."""
        whole = [each for each in batch if each["is_whole"]]
        if len(whole) == len(batch):
            return predict(service, batch)
        ids = dict(enumerate(each["requestId"].decode() for each in batch if not each["is_whole"]))
        errors = [json.dumps({"error": _ERROR})] * len(ids)
        left = protocol.create_predict_response(errors, ids, "", 200)
        # A response is a status and an empty message in 8 bytes, the replies, and 4 bytes of end.
        return predict(service, whole)[:-4] + left[8:] if whole else left

    protocol._retrieve_buffer, protocol._retrieve_request = value, request
    Service.predict = predict_whole


def busy_file(folder: Path, port: str) -> Path:
    """The file that a worker keeps locked while it has a batch. `port` is TorchServe's id of it."""
    return folder / f"busy.{port}"


def show_when_busy(path: Path) -> None:
    """TorchServe would unload a model in mid-request, and the gateway sees none that use gRPC."""
    from ts.service import Service

    predict, file = Service.predict, os.open(path, os.O_CREAT | os.O_RDWR, 0o600)

    def predict_under_lock(*arguments: Any) -> Any:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            return predict(*arguments)
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)

    Service.predict = predict_under_lock


def use_installed_code() -> None:
    """Make `framelane` the package that holds this file, though an archive's copy comes first."""
    package = sys.modules["framelane"] = types.ModuleType("framelane")
    package.__path__ = [str(Path(__file__).parents[3])]


def log_less() -> None:
    """Leave out the line that comes with each batch, and would wake the JVM and the gateway."""
    logging.getLogger().addFilter(lambda line: not str(line.msg).startswith("Backend received"))


def import_torch() -> None:
    """TorchServe's worker is about to import it, more slowly."""
    from framelane.common.imports import lasting_imports

    with lasting_imports():
        importlib.import_module("torch")


def report_device() -> None:
    """Make the worker print its model's device, once that has loaded."""
    from ts.model_loader import TsModelLoader

    from framelane.server.gpus import device_of

    load = TsModelLoader.load

    def load_and_report(*arguments: Any, **keywords: Any) -> Any:
        service = load(*arguments, **keywords)
        device = device_of(getattr(service._entry_point, "__self__", None))
        print(f"{DEVICE_MARK}{device or ''}", flush=True)
        return service

    TsModelLoader.load = load_and_report


if __name__ == "__main__":
    del sys.argv[0]
    if not sys.argv[0].endswith("model_service_worker.py"):  # such as pip, for a stock model
        os.execv(sys.executable, [sys.executable, *sys.argv])
    use_installed_code()
    import_torch()
    if PREFIX_VARIABLE in os.environ:
        fetch_bodies(os.environ[PREFIX_VARIABLE].encode())
        own_socket = Path(sys.argv[sys.argv.index("--sock-name") + 1])
        show_when_busy(busy_file(own_socket.parent, own_socket.suffix[1:]))
    report_device()
    log_less()
    runpy.run_path(sys.argv[0], run_name="__main__")
