"""Finding the user and password in an address, as people type them."""

from __future__ import annotations

import base64
import re
from urllib.parse import SplitResult, quote, unquote_to_bytes

from .errors import redact

ESCAPES = "write @ as %40, # as %23, / as %2F, ? as %3F and % as %25"

_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]+)(:[0-9]*)?")
_IPV6 = re.compile(r"^\[[^\]]+\]")


def escape_login(url: str) -> str:
    """The address with its user and password escaped, so that no part of them passes for a host.

    A raw #, / or ? ends the host, by the standard. In a password, it makes the user the host and
    sends the password there as a path. Raises ValueError, with advice, if the address can be
    read in two ways.
    """
    scheme, _, rest = url.partition("://")
    login, at, place = rest.rpartition("@")
    if not at:
        return url
    if end := re.search(r"[/?#]", login):
        before, after = login[: end.start()], login[end.start() :]
        if "@" not in before and ":" not in _IPV6.sub("", login):
            return url  # There is no password, so the @ is part of the path.
        # No address of a camera or a server needs a fragment, so a # is the password's.
        has_host = end[0] != "#" and _HOST.fullmatch(before.rpartition("@")[2])
        if has_host or re.search(r"@.*[/?]", after if "@" not in before else login, re.DOTALL):
            message = f"{redact(url)} can be read in two ways, so nothing was sent to it"
            raise ValueError(f"{message}; in a password, {ESCAPES}, and in a path, @ as %40")
    # What is already escaped stays so. Other signs are left, since FFmpeg's room for them is small.
    escaped = quote(unquote_to_bytes(login.encode(errors="surrogateescape")), safe=":!$&'()*+,;=")
    return f"{scheme}://{escaped}@{place}"


def without_login(parts: SplitResult) -> str:
    """The address with no user or password."""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def basic_login(parts: SplitResult) -> dict[str, str]:
    """The header that carries an address's user and password, if it has a password."""
    if parts.password is None:
        return {}
    login = unquote_to_bytes(f"{parts.username}:{parts.password}")
    return {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
