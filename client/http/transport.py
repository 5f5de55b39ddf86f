"""An HTTP session that gives up soon on a server that is not there, but not on a slow link."""

from __future__ import annotations

from functools import cache
from typing import Any

import requests
from requests.adapters import HTTPAdapter

CONNECT_SECONDS = 4.0


def new_session() -> requests.Session:
    """A session in which a request's timeout covers sending and waiting, and not connecting.

    requests sends a body under its connect timeout. So that timeout is left long, and each
    connection shortens it only while it connects.
    """
    session = _Session()
    for prefix in ("http://", "https://"):
        session.mount(prefix, _Adapter())
    return session


class _Session(requests.Session):
    """A session for one server, which reads the proxy and certificate variables only once.

    requests goes through the whole environment for each request, which is slow beside a small one.
    """

    _settings: Any = None

    def merge_environment_settings(self, *arguments: Any, **keywords: Any) -> Any:
        self._settings = self._settings or super().merge_environment_settings(
            *arguments, **keywords
        )
        return self._settings


class _Adapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *arguments: Any, **keywords: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **keywords)
        pool.ConnectionCls = _connecting_briefly(type(pool).ConnectionCls)
        return pool


@cache
def _connecting_briefly(base: Any) -> type:
    def connect(self: Any) -> None:
        timeout = self.timeout
        self.timeout = min(timeout, CONNECT_SECONDS)
        try:
            base.connect(self)
        except TimeoutError:
            # A TLS handshake that times out would otherwise pass for a slow reply.
            raise ConnectionError("the server did not finish connecting") from None
        finally:
            self.timeout = timeout
        self.sock.settimeout(timeout)

    return type(base.__name__, (base,), {"connect": connect})
