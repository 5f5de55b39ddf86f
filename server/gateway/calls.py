"""What passes between the gateway and an engine."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar
from urllib.parse import quote

from ...handlers.pipeline.messages import Reply
from ...web.answers import Answer, Refusal
from ...web.exchange import HOP_BY_HOP, Exchange
from ...wire.options import HEADER
from ..store.catalogue import Loaded, Workers

MULTIPART = "multipart/form-data"
# A body up to this size needs no share of the memory budget, and is cheap to copy.
SMALL_BYTES = 2**20
_OPTIONS_HEADER = HEADER.lower()
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))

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

    @classmethod
    def of(cls, exchange: Exchange) -> Call:
        """The request as an engine gets it, as yet with no body."""
        left_out = (*HOP_BY_HOP, "content-length")
        headers = {k: v for k, v in exchange.headers.items() if k not in left_out}
        if _OPTIONS_HEADER in headers:
            headers[_OPTIONS_HEADER] = escaped(headers[_OPTIONS_HEADER])
        method, path, query = exchange.method, exchange.path, escaped(exchange.query)
        return cls(id=exchange.id, method=method, path=path, query=query, headers=headers)

    @property
    def options(self) -> str:
        """Those of the header and of the query, as one query string."""
        return f"{self.headers.get(_OPTIONS_HEADER, '')}&{self.query}"

    def add_options(self, *queries: str) -> None:
        if any(queries):
            given = self.headers.get(_OPTIONS_HEADER)
            self.headers[_OPTIONS_HEADER] = "&".join(filter(None, [given, *queries]))


def escaped(text: str) -> str:
    """A header or a query in ASCII. Servers read one as Latin-1, but curl sends UTF-8."""
    return quote(text, _PRINTABLE, "latin-1")


async def by_size(work: Callable[[Call], T], call: Call) -> T:
    """Do `work` in a thread if the body is large, so that other requests go on meanwhile."""
    return await asyncio.to_thread(work, call) if len(call.body) > SMALL_BYTES else work(call)


def answer_of(reply: Reply, rest: AsyncIterator[bytes] | None = None) -> Answer:
    """A worker's reply, or the first piece of one."""
    headers = {name.lower(): value for name, value in reply.headers.items()}
    return Answer(reply.status, headers | {"content-type": reply.content_type}, reply.body, rest)


class WorkerLost(Refusal):
    """The worker died or hung while it had the request."""

    def __init__(self) -> None:
        super().__init__(500, "Worker died.", kind="InternalServer")


class Answerer(Protocol):
    """An engine, as the gateway uses it."""

    def opened(self) -> AbstractAsyncContextManager[object]:
        """Holds whatever must live in the gateway's event loop, for as long as it runs."""

    def ask(self, call: Call) -> AbstractAsyncContextManager[Answer]:
        """The answer to `call`. Leaving the block early drops the work that is left."""

    async def workers(self, targets: Sequence[Loaded]) -> list[Workers]:
        """The workers that each of `targets` has right now."""


# How an engine answers on the management port or the metrics port, with a whole reply.
Route = Callable[[Call], Awaitable[Answer]]
