"""Reading request bodies: within the size limit, within the server's memory, and never for ever."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NoReturn

from starlette.types import Receive

from ....wire import InputError, Limits
from .calls import Refusal

# An upload that sends nothing for this long is ended.
IDLE_SECONDS = 30.0
# When memory is short, one that has sent nothing for this long gives its place up.
_STALLED_SECONDS = 2.0
# This much of a body is always let in, so that a flood of videos keeps no frame out.
_SMALL_BYTES = 2**20


class CallerLeft(Exception):
    """The connection closed before the reply was sent."""


class Room:
    """The memory for the requests that are arriving, waiting or being answered.

    It counts the bytes that have come, not those that were announced, so a promise costs nothing.

    Args:
        size: The most bytes that all requests may hold together.
        request_bytes: The most for one request.
    """

    def __init__(self, size: int, request_bytes: int) -> None:
        self.limits = Limits(request_bytes=request_bytes)
        self.free = max(size, request_bytes)
        self.holders: set[Intake] = set()

    @classmethod
    def within(cls, memory: int, request_bytes: int) -> Room:
        """The room in `memory` bytes. TorchServe has half for arrivals, and copies them there."""
        return cls(memory // 5, request_bytes)

    async def make_way(self, count: int) -> bool:
        """Wait a little for `count` free bytes, ending stalled uploads for them if need be."""
        deadline = time.monotonic() + _STALLED_SECONDS + 1
        while self.free < count:
            stalled = [each for each in self.holders if each.idle_seconds > _STALLED_SECONDS]
            if stalled:
                max(stalled, key=lambda each: each.held).end(_stalled(_STALLED_SECONDS))
            elif time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.02)
        return True


class Intake:
    """One request's body as it arrives, and the watch on whether its caller is still there."""

    def __init__(self, room: Room, receive: Receive) -> None:
        self._room, self._receive = room, receive
        self._scope = asyncio.timeout(None)
        self._cause: Exception | None = None
        self._watch: asyncio.Task[None] | None = None
        self._waiting_since: float | None = None
        self._is_open = True
        self.held = 0
        self.is_complete = False

    @property
    def idle_seconds(self) -> float:
        return 0 if self._waiting_since is None else time.monotonic() - self._waiting_since

    @asynccontextmanager
    async def watched(self, headers: Mapping[str, str]) -> AsyncIterator[None]:
        """A block that is broken off, with the cause raised, if the upload or its caller fails.

        The body may be read in another task than the one that runs the block.
        """
        self._check_size(int(headers.get("content-length", 0)))
        self._room.holders.add(self)
        try:
            async with self._scope:
                yield
        except Exception:
            if self._cause:
                raise self._cause from None
            raise
        finally:
            self._release()
            if self._watch:
                self._watch.cancel()

    def end(self, cause: Exception) -> None:
        """Break the request off, and free its memory at once."""
        if self._is_open:
            self._cause = cause
            self._release()
            self._scope.reschedule(0)

    def free_memory(self) -> None:
        """Give the body's share back, so that a caller who is slow to read the reply holds none."""
        self._room.free += self.held
        self.held = 0

    async def read(self) -> bytes:
        """The next piece of the body. `is_complete` is set with the last."""
        self._waiting_since = time.monotonic()
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                message = await self._receive()
        except TimeoutError:
            self._fail(_stalled(IDLE_SECONDS))
        finally:
            self._waiting_since = None
        if message["type"] == "http.disconnect":
            self._fail(CallerLeft())
        piece: bytes = message.get("body", b"")
        await self._hold(len(piece))
        if not message.get("more_body"):
            self.is_complete = True
            self._watch = asyncio.create_task(self._notice_leaving())
        return piece

    async def pieces(self, first: bytes) -> AsyncIterator[bytes]:
        """The whole body, given the piece of it that was read already."""
        yield first
        while not self.is_complete:
            if piece := await self.read():
                yield piece

    async def _hold(self, count: int) -> None:
        try:
            self._check_size(self.held + count)
        except InputError as error:
            self._fail(error)
        if self.held + count > _SMALL_BYTES and not await self._room.make_way(count):
            message = "The server's memory for requests is full; try again, or raise --memory"
            self._fail(Refusal(507, "InsufficientStorageException", message))
        if self._is_open:
            self.held += count
            self._room.free -= count

    def _check_size(self, size: int) -> None:
        self._room.limits.check_bytes("request_bytes", size, "the request", "send it in parts")

    async def _notice_leaving(self) -> None:
        if (await self._receive())["type"] == "http.disconnect":
            self.end(CallerLeft())

    def _fail(self, cause: Exception) -> NoReturn:
        self.end(cause)
        raise cause

    def _release(self) -> None:
        if self._is_open:
            self._is_open = False
            self.free_memory()
            self._room.holders.discard(self)


def _stalled(seconds: float) -> Refusal:
    message = f"The upload sent nothing for {seconds:g} s, and was ended; send it again"
    return Refusal(408, "RequestTimeoutException", message)
