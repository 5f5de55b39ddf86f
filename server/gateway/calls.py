"""What passes between the gateway and an engine."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ...handlers.pipeline.messages import JSON, Reply
from ...wire import Notice
from ...wire.errors import STATUS
from ...wire.results import to_json
from ..store.catalogue import Loaded, Workers

MULTIPART = "multipart/form-data"
# A body up to this size needs no share of the memory budget, and is cheap to copy.
SMALL_BYTES = 2**20

Body = bytes | bytearray
T = TypeVar("T")


@dataclass(slots=True, kw_only=True)
class Call:
    """A request that has passed the gateway's checks.

    Attributes:
        id: The id of its reply and its log line, unless the engine gives it one of its own.
        method: The HTTP method.
        path: The path as it was sent, with its escapes.
        query: The query string, if the engine is to read it.
        headers: The caller's headers, by lower-case name.
        body: The whole body.
        target: The model or workflow that it asks, or None on a route that only the engine knows.
        version: The version that the path names, if it names one.
    """

    id: str
    method: str
    path: str
    query: str = ""
    headers: dict[str, str]
    body: Body = b""
    target: Loaded | None = None
    version: str | None = None


async def by_size(work: Callable[[Call], T], call: Call) -> T:
    """Do `work` in a thread if the body is large, so that other requests go on meanwhile."""
    return await asyncio.to_thread(work, call) if len(call.body) > SMALL_BYTES else work(call)


@dataclass(slots=True)
class Answer:
    """A reply on its way to the caller.

    Attributes:
        status: The HTTP status.
        headers: Its headers, by lower-case name.
        body: The whole body, or its start if there is a `rest`.
        rest: The later pieces of a long or streamed reply.
    """

    status: int
    headers: dict[str, str]
    body: bytes = b""
    rest: AsyncIterator[bytes] | None = None

    @classmethod
    def of_reply(cls, reply: Reply, rest: AsyncIterator[bytes] | None = None) -> Answer:
        """A worker's reply, or the first piece of one."""
        headers = {name.lower(): value for name, value in reply.headers.items()}
        return cls(reply.status, headers | {"content-type": reply.content_type}, reply.body, rest)

    @classmethod
    def of_json(cls, fields: Mapping[str, Any], status: int = 200) -> Answer:
        return cls(status, {"content-type": JSON}, to_json(fields))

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

    def __init__(self, status: int, kind: str, message: str) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind

    @classmethod
    def no_route(cls) -> Refusal:
        return cls(404, "ResourceNotFoundException", "Requested resource is not found.")

    @classmethod
    def no_model(cls, name: str, is_workflow: bool = False) -> Refusal:
        kind = "Workflow" if is_workflow else "Model"
        return cls(404, f"{kind}NotFoundException", f"{kind} not found: {name}")

    @property
    def answer(self) -> Answer:
        fields = {"code": self.status, "type": self.kind, "message": str(self)}
        return Answer.of_json(fields, self.status)


class WorkerLost(Refusal):
    """The worker died or hung while it had the request."""

    def __init__(self) -> None:
        super().__init__(500, "InternalServerException", "Worker died.")


class Answerer(Protocol):
    """An engine, as the gateway uses it."""

    def opened(self) -> AbstractAsyncContextManager[object]:
        """Holds whatever must live in the gateway's event loop, for as long as it runs."""

    def ask(self, call: Call) -> AbstractAsyncContextManager[Answer]:
        """The answer to `call`. Leaving the block early drops the work that is left."""

    async def workers(self, targets: Sequence[Loaded]) -> list[Workers]:
        """The workers that each of `targets` has right now."""

    async def metrics(self, call: Call) -> Answer:
        """The answer to a call on the metrics port."""


class Manager(Protocol):
    """An engine that has a management API."""

    def manage(self, call: Call) -> AbstractAsyncContextManager[Answer]:
        """The answer to a call on the management port."""
