"""Requests and replies as every engine sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...wire import Notice
from ...wire.errors import STATUS
from ...wire.results import to_json

JSON = "application/json"
# The largest reply, where no TorchServe sets the limit.
REPLY_BYTES = 256 * 2**20


@dataclass(frozen=True, slots=True)
class Reply:
    """What goes back to a caller, or one piece of it. `error` says why a request failed."""

    body: bytes
    status: int = 200
    content_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)
    error: Notice | None = None

    @classmethod
    def failure(cls, error: Notice) -> Reply:
        return cls(to_json({"error": error.to_dict()}), STATUS.get(error.code, 500), error=error)


@dataclass(frozen=True, slots=True)
class Part:
    """A body, a multipart part or a query parameter. `value` may be JSON already parsed.

    `is_file` is false for a query parameter, and for a form field with no content type.
    """

    name: str
    value: Any
    is_file: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What a caller sent, whichever engine received it.

    `headers` has lower-case names. `send` passes on one piece of a streamed reply. `gone`
    says whether the caller has left, and is asked often and from any thread.
    """

    parts: list[Part]
    headers: Mapping[str, str] = field(default_factory=dict)
    id: str = "-"
    send: Callable[[Reply], None] | None = None
    gone: Callable[[], bool] | None = None


def split_name(name: str) -> tuple[str, str | None]:
    """What callers know a model as, and its node's name if TorchServe named it WORKFLOW__NODE."""
    served, _, node = name.partition("__")
    return served, node or None
