"""Calling TorchServe's management API from this process, and keeping its keys."""

from __future__ import annotations

import json
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ....common.output_files import OutputFile
from ....web.keys import Keys
from .jvm import socket_path

_READ_SECONDS = 2


class Admin:
    """For the TorchServe that works in `folder`. Each call may take `timeout` seconds.

    `port` is its management port on loopback, or None if that is a Unix socket.
    """

    def __init__(self, folder: Path, port: int | None, timeout: float) -> None:
        self._socket, self._port = socket_path(folder, "management"), port
        self._key_file = folder / "key_file.json"
        self.keys, self.timeout = Keys(), timeout

    def read_keys(self) -> None:
        """Take up the keys that TorchServe has written, before it listened or in a rotation."""
        with suppress(OSError, ValueError):  # auth is off, or the user has moved the file away
            self.keys.read(self._key_file.read_bytes())

    def publish_keys(self, key_file: OutputFile) -> None:
        """Copy the keys to the user's key file, and have later rotations written there."""
        key_file.write(self._key_file.read_bytes(), private=True)
        if not key_file.is_stream:
            self._key_file.unlink()
            self._key_file.symlink_to(key_file.target)

    def ask(self, method: str, *route: str, **query: Any) -> tuple[bool, Any]:
        """Whether the call succeeded, and its reply. Raises OSError if nothing is listening."""
        deadline = time.monotonic() + self.timeout
        # A connection may fall to a thread that a workflow's loading holds, so a read is repeated.
        while method == "GET" and time.monotonic() < deadline:
            with suppress(TimeoutError):
                return self._ask(method, route, query, _READ_SECONDS)
        return self._ask(method, route, query, self.timeout)

    def _ask(
        self, method: str, route: tuple[str, ...], query: dict[str, Any], seconds: float
    ) -> tuple[bool, Any]:
        key = self.keys.get("management")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # TorchServe takes any request with "/token" in it for a rotation, so all is escaped.
        path = "".join("/" + "".join(f"%{byte:02X}" for byte in part.encode()) for part in route)
        with closing(HTTPConnection("127.0.0.1", self._port, seconds)) as connection:
            if self._port is None:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(seconds)
                connection.sock.connect(self._socket)
            connection.request(method, f"{path}?{urlencode(query)}", headers=headers)
            reply = connection.getresponse()
            return reply.status < 400, json.loads(reply.read())
