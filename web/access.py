"""Who may call: the checks on a request's token, origin and host."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from ..wire.errors import brief
from .answers import Answer, Refusal
from .keys import Keys
from .origins import as_host, as_origin
from .tokens import NamedTokens

Headers = Mapping[str, str]
_EXPOSED = (
    "Framelane-Build, Framelane-Node, Framelane-Source, Framelane-Warning, x-request-id, "
    "Inference-Header-Content-Length"
)


class Access:
    """The rules of one server.

    Args:
        keys: The key file's keys, if there is such a file.
        tokens: The named tokens. With neither these nor keys, auth is off.
        origins: The other sites whose pages may call. "*" allows all.
        hosts: The names by which it may be called, besides localhost. A "*" in one matches all.
    """

    def __init__(
        self,
        keys: Keys | None,
        tokens: NamedTokens | None,
        origins: Iterable[str],
        hosts: Iterable[str] = (),
    ) -> None:
        self._keys, self._tokens = keys, tokens
        self._origins = {as_origin(origin) for origin in origins} - {None}
        self._hosts = ["localhost", "*.localhost", *filter(None, map(as_host, hosts))]

    def check_host(self, headers: Headers) -> None:
        """Refuse a name that is not this server's.

        A site can point its own name at this machine, and its page then counts as the server's own.
        That cannot be done with an IP address.
        """
        given = headers.get("host", "localhost")
        host = as_host(given)
        if not host or not (_is_address(host) or any(fnmatchcase(host, h) for h in self._hosts)):
            message = f"This server does not answer to the name {brief(given)}"
            advice = "call it by its IP address, or allow that name with --allow-host"
            raise Refusal(403, f"{message}; {advice}")

    def check_token(self, headers: Headers, *kinds: str) -> None:
        """Refuse a request with none of these kinds of key. A named token is for inference."""
        if not self.admits(headers, *kinds):
            cause = "Token either incorrect, expired, or not provided correctly"
            raise Refusal(400, f"Token Authorization failed. {cause}", kind="InvalidKey")

    def admits(self, headers: Headers, *kinds: str) -> bool:
        """Whether `check_token` would let a request pass."""
        if self._keys is None and self._tokens is None:
            return True
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return False
        if self._keys and any(self._keys.admits(kind, token) for kind in kinds):
            return True
        return bool("inference" in kinds and self._tokens and self._tokens.name_of(token))

    def check_origin(self, headers: Headers) -> dict[str, str]:
        """Refuse another site's page unless it is allowed. Gives the headers that let it read."""
        origin = headers.get("origin")
        if origin is None:
            return {}
        # The scheme is left out, since a proxy in front may have ended the TLS.
        if origin.partition("://")[2].lower() == headers.get("host", "-").lower():
            return {}
        if not self._origins & {"*", as_origin(origin)}:
            message = f"A page at {brief(origin, 200)} may not call this server"
            raise Refusal(403, f"{message}; name it with --allow-origin")
        return {
            "access-control-allow-origin": origin,
            "access-control-expose-headers": _EXPOSED,
            "vary": "Origin",
        }


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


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
