"""Sending one HTTP request: through which proxy, and whose certificates to trust."""

from __future__ import annotations

import ipaddress
import os
import socket
import ssl
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import httpx2

from ...wire import InputError

CONNECT_SECONDS = 4.0

_HEADERS = {"User-Agent": "framelane", "Accept": "*/*", "Accept-Encoding": "gzip"}
_LOCAL_DOMAINS = (".localhost", ".localdomain", ".local", ".lan", ".internal", ".home.arpa")


class Transport:
    """Kept-alive connections to one host, which several threads may use at once.

    It stands on httpx's transport and not on its client, which logs every address in full.

    Args:
        url: An address on that host.
        context: Whom to trust, if not the usual authorities.
    """

    def __init__(self, url: str, context: ssl.SSLContext | None = None) -> None:
        # Loading the authorities is slow, so plain HTTP gets a context that trusts no one.
        unused = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context = context or (tls_context() if urlsplit(url).scheme == "https" else unused)
        self._context = context
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        try:
            self._pool = httpx2.HTTPTransport(context, proxy=proxy_for(url), limits=limits)
        except (ImportError, ValueError, httpx2.InvalidURL):
            message = "the proxy in http_proxy, https_proxy or all_proxy cannot be used"
            advice = f"give an http:// one, or add {urlsplit(url).hostname} to no_proxy"
            raise InputError("bad_option", f"{message}; {advice}") from None
        self._url, self._sockets = url, weakref.WeakSet[socket.socket]()
        self._lock = threading.Lock()
        self.is_aborted = self._may_abort = False

    def fork(self) -> Transport:
        """Another way to the same host, with connections of its own that `abort` can end."""
        fork = Transport(self._url, self._context)
        fork._may_abort = True  # which costs each request a little
        return fork

    def abort(self) -> None:
        """Hang up on every request, now and later, without waiting. Any thread may call this."""
        with self._lock:
            self.is_aborted = True
            for each in self._sockets:
                # Closing would not wake a thread that waits on it. TLS's own method is unsafe here.
                with suppress(OSError):
                    socket.socket.shutdown(each, socket.SHUT_RDWR)

    def _note_socket(self, event: str, facts: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(facts["return_value"].get_extra_info("socket"))
            if self.is_aborted:
                self.abort()

    def send(self, request: httpx2.Request, timeout: float) -> httpx2.Response:
        """The reply, with its body still to read. `timeout` is for each wait after connecting."""
        limits = httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
        request.extensions["timeout"] = limits.as_dict()
        if self._may_abort:
            request.extensions["trace"] = self._note_socket
        reply = self._pool.handle_request(request)
        reply.request = request
        return reply

    def close(self) -> None:
        self._pool.close()


def new_request(
    method: str, url: str, headers: Mapping[str, str], content: Any = None, **form: Any
) -> httpx2.Request:
    """A request with the usual headers, which `headers` may replace. Its body is as httpx's."""
    merged = httpx2.Headers(_HEADERS)
    merged.update(headers)
    return httpx2.Request(method, url, headers=merged, content=content, **form)


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for `url`. A local host is never reached through one."""
    parts = urlsplit(url)
    proxies = {} if is_local(parts.hostname or "") else getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_local(host: str) -> bool:
    """Whether `host` is this machine or on a private network, as far as its spelling tells."""
    try:
        found = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
    except (OSError, UnicodeError):
        name = host.rstrip(".")
        return "." not in name or name.endswith(_LOCAL_DOMAINS)
    return not ipaddress.ip_address(found[0][4][0]).is_global


def authorities(ca_file: str | None = None) -> str:
    """The PEM file of the certificates to trust: `ca_file`, or else the system's."""
    chosen = ca_file or os.environ.get("REQUESTS_CA_BUNDLE")
    return chosen or ssl.get_default_verify_paths().cafile or certifi.where()


def tls_context(ca_file: str | None = None) -> ssl.SSLContext:
    """A context that trusts `authorities(ca_file)`, and checks the host's name."""
    context, path = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), authorities(ca_file)
    # A host's own certificate may stand in the file without that of its issuer.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(path)
    except OSError:
        message = f"no certificate can be read from {path}; give a file in PEM form"
        raise InputError("bad_option", message) from None
    return context


def tls_fault(error: BaseException | None) -> ssl.SSLError | None:
    """The failure of TLS that lies behind an error in connecting, if one does."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    # A peer that hangs up in the handshake is going down, and may come back.
    return None if isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError) else error
