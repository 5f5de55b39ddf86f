"""Calling TorchServe's management API from this process."""

from __future__ import annotations

import json
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ....web.keys import Keys

_READ_SECONDS = 2


class Admin:
    """`address` is a Unix socket or a port on loopback. Each call may take `timeout` seconds."""

    def __init__(self, address: Path | int, keys: Keys, timeout: float) -> None:
        self._address, self._keys, self.timeout = address, keys, timeout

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
        key = self._keys.get("management")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # TorchServe takes any request with "/token" in it for a rotation, so all is escaped.
        path = "".join("/" + "".join(f"%{byte:02X}" for byte in part.encode()) for part in route)
        port = self._address if isinstance(self._address, int) else None
        with closing(HTTPConnection("127.0.0.1", port, seconds)) as connection:
            if port is None:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(seconds)
                connection.sock.connect(str(self._address))
            connection.request(method, f"{path}?{urlencode(query)}", headers=headers)
            reply = connection.getresponse()
            return reply.status < 400, json.loads(reply.read())
