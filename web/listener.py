"""Running ports on uvicorn, in a thread of their own."""

from __future__ import annotations

import asyncio
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..common.errors import UserError
from .addresses import Tls

# A request that sends nothing for this long is ended.
IDLE_SECONDS = 30.0
_KEEP_ALIVE_SECONDS = 600
_GOODBYE_SECONDS = 2  # for the requests that are being answered when the server is stopped
_HEAD_BYTES = 2**16
_BACKLOG = 2048


class Listener(uvicorn.Server):
    """One port, from `bind`, and what answers on it."""

    def __init__(self, app: ASGIApp, bound: socket.socket, tls: Tls | None = None) -> None:
        certificate, key = tls or (None, None)
        config = uvicorn.Config(
            app,
            http=_BoundedProtocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="critical",  # the ports log each failure themselves
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GOODBYE_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        super().__init__(config)
        self.bound, self.stopped = bound, Future[None]()

    async def main_loop(self) -> None:
        """Uvicorn's own would wake ten times a second, to see whether it must stop."""
        await asyncio.wrap_future(self.stopped)


class _BoundedProtocol(HttpToolsProtocol):
    """Bounds what uvicorn leaves unbounded: a request's head, and the body of a refused request."""

    _timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # None outside a head
    _data = b""  # what is being parsed

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        self._data = data
        super().data_received(data)
        self._data = b""
        if (self._head_bytes or 0) > _HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0
        self._start_timer()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        # Most clients read no reply until they have sent all, so the rest is taken and dropped.
        if self.cycle.more_body:
            self._start_timer()
        super().on_response_complete()

    def _should_upgrade(self) -> bool:
        return True  # so that every offer to upgrade reaches the method below

    def handle_websocket_upgrade(self) -> None:
        """Decline an upgrade, such as Java's offer of HTTP/2, by reading the request again without.

        The parser stops at such a request's head, and would otherwise lose its body.
        """
        stopped = sys.exception()
        assert isinstance(stopped, httptools.HttpParserUpgrade)
        kept = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            self.send_400_response("This server is no proxy.")
            return
        start = b"%s %s HTTP/1.1\r\n" % (self.scope["method"].encode(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([start, *kept, b"\r\n", self._data[stopped.args[0] :]]))

    def _start_timer(self) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(IDLE_SECONDS, self.transport.close)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


@contextmanager
def listening(
    listeners: Sequence[Listener],
    around: AbstractAsyncContextManager[object] | None = None,
    run: Callable[[Coroutine[None, None, None]], None] = asyncio.run,
) -> Iterator[Callable[[], None]]:
    """Answer on the ports while the block runs. Gives a check that raises if that has stopped.

    Args:
        listeners: The ports to open.
        around: Is entered in their event loop before any request, and left after the last.
        run: Runs that loop.
    """

    async def serve() -> None:
        async with around or nullcontext():
            await asyncio.gather(*(each.serve([each.bound]) for each in listeners))

    def check() -> None:
        if not thread.is_alive():
            raise UserError("the web server stopped; the lines above say why")

    thread = threading.Thread(target=lambda: run(serve()), name="framelane-web", daemon=True)
    thread.start()
    try:
        while not all(each.started for each in listeners):
            check()
            time.sleep(0.01)
        yield check
    finally:
        for each in listeners:
            each.stopped.set_result(None)
        thread.join(_GOODBYE_SECONDS + 2)


def bind(host: str, port: int) -> socket.socket:
    """A socket that listens on `port`, or on any free one if that is 0."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address, both = (host, port), host == "::"
    try:
        bound = socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        raise UserError(f"port {port} on {host} is not free ({error})") from None
    # Connections inherit this. Without it, a body waits 40 ms for its head to be acknowledged.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound
