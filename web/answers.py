"""A reply, and the errors that end a request early."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ..wire import Notice
from ..wire.errors import STATUS
from ..wire.results import to_json


@dataclass(slots=True)
class Answer:
    """A reply on its way to the caller.

    Attributes:
        status: The HTTP status.
        headers: Its headers, by lower-case name.
        body: The whole body, or its start if there is a `rest`.
        rest: The later pieces of a long or streamed reply.
        file: A file to send in place of `body`, or the range of it that the caller asks for.
    """

    status: int
    headers: dict[str, str]
    body: bytes = b""
    rest: AsyncIterator[bytes] | None = None
    file: Path | None = None

    @classmethod
    def of_json(cls, fields: Mapping[str, Any], status: int = 200) -> Answer:
        return cls(status, {"content-type": "application/json"}, to_json(fields))

    @classmethod
    def of_error(cls, error: Notice) -> Answer:
        return cls.of_json({"error": error.to_dict()}, STATUS.get(error.code, 500))

    async def gather(self) -> bytes:
        """Wait for the whole body, so that it can be changed."""
        if self.rest:
            self.body = b"".join([self.body, *[piece async for piece in self.rest]])
            self.rest = None
        return self.body


class Refusal(Exception):
    """The server's own error. It is in TorchServe's words, so a client knows only one form."""

    def __init__(self, status: int, message: str, *, kind: str | None = None) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind or HTTPStatus(status).phrase.replace(" ", "")

    @classmethod
    def no_route(cls, message: str = "Requested resource is not found.") -> Refusal:
        return cls(404, message, kind="ResourceNotFound")

    @classmethod
    def no_model(cls, name: str, is_workflow: bool = False) -> Refusal:
        kind = "Workflow" if is_workflow else "Model"
        return cls(404, f"{kind} not found: {name}", kind=f"{kind}NotFound")

    @property
    def answer(self) -> Answer:
        fields = {"code": self.status, "type": f"{self.kind}Exception", "message": str(self)}
        return Answer.of_json(fields, self.status)


class CallerLeft(Exception):
    """The connection closed before the reply was sent."""
