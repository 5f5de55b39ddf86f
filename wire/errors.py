"""Errors and warnings, as they are raised in Python and as they travel in replies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

STATUS = {
    "bad_request": 400,
    "bad_option": 400,
    "abandoned": 408,
    "too_large": 413,
    "unsupported": 415,
    "damaged": 422,
    "no_frames": 422,
    "kills_worker": 422,
    "internal": 500,
}


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning, or an error that is carried as data.

    Attributes:
        code: The kind of warning or error, such as "damaged".
        message: What happened, and what to do about it.
        node: The workflow node that it came from, if it did.
    """

    code: str
    message: str
    node: str | None = None

    def to_dict(self) -> dict[str, str]:
        """The notice as it stands in a reply."""
        fields = {"code": self.code, "message": self.message}
        return fields | {"node": self.node} if self.node else fields

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Notice:
        """Read `fields`, one warning or error of a reply."""
        node = fields.get("node")
        return cls(str(fields["code"]), str(fields["message"]), str(node) if node else None)


Warn = Callable[[Notice], None]


class CodedError(Exception):
    """A `Notice`, raised."""

    def __init__(self, code: str, message: str, node: str | None = None) -> None:
        super().__init__(code, message, node)
        self.code = code
        self.message = message
        self.node = node

    def __str__(self) -> str:
        return f"node {self.node}: {self.message}" if self.node else self.message

    @property
    def notice(self) -> Notice:
        """The error as a record, which can travel in a reply."""
        return Notice(self.code, self.message, self.node)

    @classmethod
    def from_notice(cls, notice: Notice) -> Self:
        """The error that `notice` carries, ready to raise."""
        return cls(notice.code, notice.message, notice.node)


class InputError(CodedError, ValueError):
    """Input that cannot be used. The message gives the bad value and the way out.

    Args:
        code: The kind of fault, such as "bad_option" or "damaged". docs/http.md lists them.
        message: What is wrong, and what to do about it.
        node: The workflow node that found it, if one did.
    """


class ConfigError(ValueError):
    """A config, label list, workflow spec or archive that cannot be used."""


def brief(value: object, length: int = 60) -> str:
    """A value as a message quotes it: an upload must not come back whole in its own error."""
    text = repr(value)
    return text if len(text) <= length else f"{text[:length]}..."


def in_units(count: float) -> str:
    """A number of bytes for people."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.4g} {unit}"
    return f"{count:.0f} bytes"
