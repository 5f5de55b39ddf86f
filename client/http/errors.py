"""The error for a server that does not answer, and keeping secrets out of messages."""

from __future__ import annotations

import re

from ...wire.errors import CodedError

# A password may itself hold "@", "/" or a space, so everything up to the last "@" goes.
_USER = re.compile(r"(?<=://).*@", re.DOTALL)
_SECRET = re.compile(
    r"((?<![a-z])[a-z-]*(?:pass|pwd|psw|pw(?==)|secret|token|key|auth|sig|cred|session|jwt|policy)"
    r"[a-z-]*=)[^&;]*",
    re.IGNORECASE,
)


class ServerError(CodedError, RuntimeError):
    """The server gave no answer, and the input is not at fault. `code` is one of:

    bad_url, no_model, bad_token   the address, the name or the token is wrong
    unreachable, timeout           nothing came back
    busy, worker_lost              TorchServe's queue is full, or its worker died
    internal                       the handler or the model failed
    """


def redact(url: str) -> str:
    """An address with no user, password or token in it."""
    return _SECRET.sub(r"\1***", _USER.sub("***@", url))
