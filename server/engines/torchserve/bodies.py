"""Keeping large bodies out of the JVM, which would copy each of them several times.

TorchServe is sent a short reference in a body's place, and the worker that gets the request fetches
the body from the gateway's memory, over a Unix socket. worker.py is the other end.
"""

from __future__ import annotations

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from ...gateway.calls import Body, Call, by_size
from ...gateway.forms import URL_ENCODED, boundary_of, find_parts, media_type, spliced
from .worker import LENGTH, PREFIX_VARIABLE, SOCKET_VARIABLE

# A body above this size costs less to fetch than to pass through the JVM.
_KEPT_BYTES = 2**18
# A part of a multipart body that is shorter than this stays where it is.
_SMALL_PART_BYTES = 1024
_PIECE_BYTES = 2**20
# A batch waits while its bodies are fetched. So a model's queue holds only one body above this
# size at a time, and a frame never waits for many.
_HUGE_BYTES = 2**24


class BodyStore:
    """The large bodies of the requests under way. `folder` is a private folder for the socket."""

    def __init__(self, folder: Path) -> None:
        self._path = str(folder / "bodies.sock")
        self._prefix = secrets.token_hex(16)  # so that no caller's own bytes pass for a reference
        self.environment = {SOCKET_VARIABLE: self._path, PREFIX_VARIABLE: self._prefix}
        # Each body, with the block that holds its place in a queue, if it needs one.
        self._bodies: dict[bytes, tuple[memoryview, AsyncExitStack]] = {}
        self._queues = defaultdict[str, asyncio.Lock](asyncio.Lock)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        with closing(await asyncio.start_unix_server(self._serve, self._path, backlog=1024)):
            yield

    @asynccontextmanager
    async def holding(self, call: Call) -> AsyncIterator[Body]:
        """What to send for the body of `call`. Its references hold until the block ends."""
        spans = await by_size(_contents, call) if len(call.body) > _KEPT_BYTES else []
        references = [f"{self._prefix}{secrets.token_hex(12)}".encode() for _ in spans]
        place = AsyncExitStack()
        if call.target and len(call.body) > _HUGE_BYTES:
            queue = f"{call.target.build.path.name}/{call.target.place}"
            await place.enter_async_context(self._queues[queue])
        for span, reference in zip(spans, references, strict=True):
            self._bodies[reference] = memoryview(call.body)[span], place
        try:
            yield spliced(call.body, zip(spans, references, strict=True))
        finally:
            for reference in references:
                del self._bodies[reference]
            await place.aclose()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # uvloop raises either error if the worker has died, and the server's end cancels this.
        with suppress(ConnectionError, RuntimeError, asyncio.CancelledError):
            while line := await reader.readline():
                await self._send(line.strip(), writer)
        writer.close()

    async def _send(self, reference: bytes, writer: asyncio.StreamWriter) -> None:
        body = memoryview(b"")
        if reference in self._bodies:
            body, place = self._bodies[reference]
            await place.aclose()
        writer.write(LENGTH.pack(len(body)))
        for start in range(0, len(body), _PIECE_BYTES):
            writer.write(body[start : start + _PIECE_BYTES])
            await writer.drain()


def _contents(call: Call) -> list[slice]:
    """The spans of a body that TorchServe passes to a worker as they are."""
    if boundary := boundary_of(call.headers):
        return [
            content
            for head, content in find_parts(call.body, boundary)
            if content.stop - content.start >= _SMALL_PART_BYTES
            and b"multipart/" not in call.body[head].lower()
        ]
    return [] if media_type(call.headers) == URL_ENCODED else [slice(0, len(call.body))]
