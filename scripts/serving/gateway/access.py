"""Who may call: the checks on a request's token, origin and host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from ....wire.errors import brief
from ..keys import Keys
from ..origins import as_origin
from ..setup import is_loopback
from ..tokens import NamedTokens
from .calls import Answer, Refusal

Headers = Mapping[str, str]
_EXPOSED = "Framelane-Build, Framelane-Node, Framelane-Source, Framelane-Warning, x-request-id"


class Access:
    """The rules of one server. `keys` is None with auth off, and an origin of "*" allows all."""

    def __init__(self, keys: Keys | None, tokens: NamedTokens | None, origins: Iterable[str]):
        self._keys, self._tokens = keys, tokens
        self._origins = {as_origin(origin) for origin in origins} - {None}

    def check_token(self, headers: Headers, *kinds: str) -> None:
        """Refuse a request with none of these kinds of key. A named token is for inference."""
        if self._keys is None:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (token := token.strip()):
            if any(self._keys.admits(kind, token) for kind in kinds):
                return
            if "inference" in kinds and self._tokens and self._tokens.name_of(token) is not None:
                return
        raise Refusal(
            400,
            "InvalidKeyException",
            "Token Authorization failed. "
            "Token either incorrect, expired, or not provided correctly",
        )

    def check_origin(self, headers: Headers) -> dict[str, str]:
        """Refuse another site's page unless it is allowed. Gives the headers that let it read."""
        origin = headers.get("origin")
        if origin is None:
            return {}
        # The scheme is left out, since a proxy in front may have ended the TLS.
        if origin.partition("://")[2].lower() == headers.get("host", "-").lower():
            return {}
        if not self._origins & {"*", as_origin(origin)}:
            raise Refusal(
                403,
                "ForbiddenException",
                f"A page at {brief(origin, 200)} may not call this server; "
                "name it with --allow-origin",
            )
        return {
            "access-control-allow-origin": origin,
            "access-control-expose-headers": _EXPOSED,
            "vary": "Origin",
        }


def check_host(headers: Headers) -> None:
    """Refuse a name that is not loopback's, as a site can point its own name at 127.0.0.1."""
    host = headers.get("host", "localhost")
    with suppress(ValueError):
        if "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or ""):
            return
    message = f"The management port is not {brief(host)}; call it as 127.0.0.1 or localhost"
    raise Refusal(403, "ForbiddenException", message)


def preflight(method: str, headers: Headers) -> Answer | None:
    """The answer to a browser that asks whether it may call. It sends no token with that."""
    if method != "OPTIONS" or "access-control-request-method" not in headers:
        return None
    allowed = {
        "access-control-allow-methods": "GET, POST, PUT, DELETE",
        "access-control-allow-headers": headers.get("access-control-request-headers", "*"),
        "access-control-allow-private-network": "true",
        "access-control-max-age": "600",
    }
    return Answer(200, allowed)
