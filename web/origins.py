"""The origin of a web page: its scheme, host and port, as a browser writes them."""

from __future__ import annotations

from urllib.parse import urlsplit

_USUAL_PORTS = {"http": 80, "https": 443}


def as_origin(address: str) -> str | None:
    """The origin of an address, or None if it has none. "*" and "null" stand for themselves."""
    address = address.strip()
    if address in ("*", "null"):
        return address
    try:
        parts = urlsplit(address)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if not parts.scheme or not host or "*" in host:
        return None
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}"
    return origin if port in (None, _USUAL_PORTS.get(parts.scheme)) else f"{origin}:{port}"


def as_host(text: str) -> str | None:
    """The name or IP address in a Host header, with no port. None if it is not one."""
    try:
        parts = urlsplit(f"//{text}")
        host = (parts.hostname or "").encode("idna").decode().removesuffix(".")
    except ValueError:
        return None
    return host if host and parts.netloc == text and "@" not in text else None
