"""Where a port listens, and the flags that say by which names and from where it may be called."""

from __future__ import annotations

import ipaddress
import socket
import ssl
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import UserError
from .origins import as_host, as_origin
from .tokens import NamedTokens

Tls = tuple[Path, Path]  # a certificate and its key


@dataclass(frozen=True)
class PortSettings:
    """Where a port listens and who may call it, as the flags of `serve` or `watch` say.

    With auth off, `tokens` is None. `origins` are the other sites whose pages may call, and `hosts`
    are the names of `--allow-host`.
    """

    host: str
    port: int
    tokens: NamedTokens | None = None
    origins: Sequence[str] = ()
    hosts: Sequence[str] = ()
    tls: Tls | None = None

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    @property
    def own_names(self) -> list[str]:
        """The names that the port answers to, besides localhost."""
        if self.tokens:  # a page that reaches the port by a name of its own has no token
            return ["*"]
        if is_loopback(self.host):
            return [*self.hosts]
        # Nobody can register a name under .local or .internal.
        return [*self.hosts, self.host, socket.gethostname(), "*.local", "*.internal"]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def asks_token(host: str, auth: bool | None, tokens: Path | None) -> bool:
    """Whether a port on `host` wants a token, given the flags `--auth` and `--tokens`."""
    if tokens and auth is False:
        raise UserError("--tokens asks for a token and --no-auth for none; keep one")
    return bool(tokens or not is_loopback(host)) if auth is None else auth


def check_own_address(host: str) -> None:
    """Refuse a `--host` on which no port at all can be opened."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            trial.bind((host, 0))
    except (OSError, TypeError):
        message = f"--host is {host}, which is not an address of this machine"
        raise UserError(f"{message}; give 127.0.0.1, or 0.0.0.0 for the network") from None


def check_allowed(origins: Iterable[str], hosts: Iterable[str]) -> None:
    for origin in origins:
        if not as_origin(origin):
            message = f"--allow-origin is {origin}, but must look like https://example.com:8443"
            raise UserError(f"{message}, or be * for every site")
    for name in hosts:
        if not as_host(name):
            raise UserError(f"--allow-host is {name}, but must look like video.example.com")


def checked_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if not certificate and not key:
        return None
    if not certificate or not key:
        raise UserError("HTTPS needs both --tls-cert and --tls-key")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, lambda: "")
    except OSError as error:
        message = f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
        raise UserError(f"{message} ({error})") from None
    return certificate.absolute(), key.absolute()
