"""A TLS connection that is made here, and offered to FFmpeg as a plain one on loopback.

FFmpeg cannot trust a certificate by its fingerprint, and a camera's own often has no usable name
or has expired. Nor can FFmpeg be told to keep rtsps and rtmps away from the proxy in http_proxy.
"""

from __future__ import annotations

import os
import selectors
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

from ..flow.settings import StreamSettings
from ..flow.shared import POLL
from ..http.transport import is_local
from . import certificates


@contextmanager
def route(url: str, settings: StreamSettings) -> Iterator[str]:
    """The address to open for `url`: itself, or the same by way of a tunnel."""
    connect = _way_to(url, settings)
    if connect is None:
        yield url
        return

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            assert connect
            with suppress(OSError), connect() as camera:
                _pump(self.request, camera)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        serve = partial(server.serve_forever, POLL)
        threading.Thread(target=serve, name="framelane-tunnel", daemon=True).start()
        parts = urlsplit(url)
        login, at, _ = parts.netloc.rpartition("@")
        netloc = f"{login}{at}127.0.0.1:{server.server_address[1]}"
        try:
            yield parts._replace(scheme=parts.scheme.removesuffix("s"), netloc=netloc).geturl()
        finally:
            server.shutdown()


def _way_to(url: str, settings: StreamSettings) -> Callable[[], ssl.SSLSocket] | None:
    parts, pinned = urlsplit(url), settings.tls_fingerprint
    if parts.scheme not in certificates.TLS_PORTS:
        return None
    if pinned and certificates.shown_fingerprint(url, settings) in pinned:
        return partial(_connect_pinned, url, settings)
    if parts.scheme != "https" and os.environ.get("http_proxy") and is_local(parts.hostname or ""):
        context = certificates.camera_context(settings)
        return partial(certificates.handshake, url, context, settings.camera_timeout)
    return None


def _connect_pinned(url: str, settings: StreamSettings) -> ssl.SSLSocket:
    """Each connection is checked, since another host may answer it than answered the last."""
    link = certificates.handshake(url, certificates.unchecked_context(), settings.camera_timeout)
    if certificates.fingerprint_of(link) not in settings.tls_fingerprint:
        link.close()
        raise ConnectionError
    return link


def _pump(plain: socket.socket, camera: ssl.SSLSocket) -> None:
    """Pass bytes both ways until either side closes."""
    seconds = camera.gettimeout()
    with selectors.DefaultSelector() as selector:
        selector.register(plain, selectors.EVENT_READ, (plain, camera))
        selector.register(camera, selectors.EVENT_READ, (camera, plain))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                # A TLS socket may be readable and yet have no data, so reading must not wait.
                camera.setblocking(False)
                with suppress(ssl.SSLWantReadError):
                    if not (data := source.recv(2**16)):
                        return
                    camera.settimeout(seconds)
                    sink.sendall(data)
