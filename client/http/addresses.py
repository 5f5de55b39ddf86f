"""The secrets in an address: finding its login as people type it, and showing it without any."""

from __future__ import annotations

import base64
import hashlib
import re
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

ESCAPES = "write @ as %40, # as %23, / as %2F, ? as %3F and % as %25"

_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]+)(:[0-9]*)?")
_IPV6 = re.compile(r"^\[[^\]]+\]")
_PARTS = re.compile(r"(\w+://|)([^/?#]*@|)([^/?#;&]*)(.*)", re.DOTALL)
_LACKS_SCHEME = re.compile(r"[^/\\:]{2,}:(.*@|\d+/)|.*[?&]\w+=", re.DOTALL)


def redact(url: str) -> str:
    """Only the scheme, host and port of an escaped address. Any other part may be a secret."""
    scheme, login, host, rest = _split(url)
    return f"{scheme}{login and '***@'}{host}{'/***' if rest.strip('/') else rest}"


def redact_typed(text: str) -> str:
    """The same for text that may not be a proper address. It hides all that might be a password."""
    scheme = _split(text)[0]
    try:
        return redact(escape_login(text if scheme else f"x://{text}")).removeprefix("x://")
    except ValueError:
        return f"{scheme}***"


def source_name(url: str) -> str:
    """A camera's redacted address, with a tag that tells it from others on the same host.

    The tag leaves out the login, so it outlasts a new password. It is short and slow to make, so
    that it says little about a secret in the path.
    """
    scheme, _, host, rest = _split(url)
    if not rest.strip("/"):
        return redact(url)
    secret, salt = (text.encode(errors="surrogateescape") for text in (rest, scheme + host))
    return f"{redact(url)}{hashlib.scrypt(secret, salt=salt, n=2**13, r=8, p=1, dklen=3).hex()}"


def lacks_scheme(text: str) -> bool:
    """Whether what was given as a path has a login, a port or a query, as an address does."""
    return bool(_LACKS_SCHEME.match(text))


def origin_of(url: str) -> str:
    """The scheme, host and port of an address that has been through `escape_login`."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _split(url: str) -> tuple[str, ...]:
    """The scheme, the login, the host and the rest, each with its separators."""
    found = _PARTS.match(url)
    assert found
    return found.groups()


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
            message = f"{scheme}://*** can be read in two ways, so nothing was sent to it"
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
