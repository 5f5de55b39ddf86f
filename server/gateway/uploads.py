"""Reading request bodies: within the size limit, within the server's memory, and never for ever."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from starlette.types import Receive

from ...web.answers import CallerLeft, Refusal
from ...web.listener import IDLE_SECONDS
from ...wire import Limits
from .calls import SMALL_BYTES, Body
from .compression import inflated

# When memory is short, one that has sent nothing for this long gives its place up.
_STALLED_SECONDS = 2.0
# An upload that has waited this long for its turn is refused.
_WAIT_SECONDS = 15.0
# Memory is kept for the rest of an upload only while it comes at this many bytes a second.
_FAST_RATE = 10e6
_FAST_GRACE_SECONDS = 0.2


class MemoryBudget:
    """The memory for the bodies that are arriving, waiting or being answered.

    An upload goes on only while all the rest of it fits, so uploads never wait for each other in a
    circle. They go in turn: the rest of each earlier one must fit too, unless its sender is slow.
    So announcing a large body and then holding it back keeps nobody out.

    Args:
        size: The most bytes that the large bodies may hold together.
        request_bytes: The most for one request.
    """

    def __init__(self, size: int, request_bytes: int) -> None:
        self.limits = Limits(request_bytes=request_bytes)
        self.free = max(size, request_bytes)
        # Large frames and batches of frames may borrow this much, and skip the queue of videos.
        self._spare = self.free // 16
        self.queue: list[BodyReader] = []

    async def wait_for_turn(self, reader: BodyReader) -> None:
        """Return once `reader` may take more. Stalled uploads are ended for it if need be."""
        if reader not in self.queue:
            self.queue.append(reader)
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._fits(reader):
            stalled = [each for each in self.queue if each.idle_seconds > _STALLED_SECONDS]
            if stalled and self.free < reader.missing:
                max(stalled, key=lambda each: each.held).end(_stalled(_STALLED_SECONDS))
            elif time.monotonic() > deadline:
                message = "The server's memory for requests is full; try again, or raise --memory"
                raise Refusal(507, message)
            await asyncio.sleep(0.05)

    def _fits(self, reader: BodyReader) -> bool:
        left = self.free - reader.missing
        if reader.expected <= self._spare // 4:
            return left + self._spare >= 0
        for earlier in self.queue:
            if earlier is reader or left < 0:
                break
            if earlier.keeps_pace():
                left -= earlier.missing
        return left >= 0


class BodyReader:
    """One request's body as it arrives, and the watch on whether its caller is still there.

    Attributes:
        expected: The body's size. Until that is known, it is the most that a body may be.
        held: How many bytes of the budget it has taken.
    """

    def __init__(self, budget: MemoryBudget, receive: Receive) -> None:
        self._budget, self._receive = budget, receive
        self._scope = asyncio.timeout(None)
        self._cause: Exception | None = None
        self._watch: asyncio.Task[None] | None = None
        self._waiting_since: float | None = None
        self._waited = 0.0
        self._is_open = self._is_fast = True
        self.expected, self.held = budget.limits.request_bytes, 0

    @property
    def missing(self) -> int:
        return self.expected - self.held

    @property
    def idle_seconds(self) -> float:
        return 0 if self._waiting_since is None else time.monotonic() - self._waiting_since

    def keeps_pace(self) -> bool:
        """Whether its sender has always been fast. If it could catch up, two might deadlock."""
        allowed = _FAST_GRACE_SECONDS + self.held / _FAST_RATE
        self._is_fast &= self._waited + self.idle_seconds < allowed
        return self._is_fast

    @asynccontextmanager
    async def watched(self, headers: Mapping[str, str]) -> AsyncIterator[None]:
        """A block that is broken off, with the cause raised, if the upload or its caller fails."""
        self.expected = int(headers.get("content-length", self.expected))
        self.check_size(self.expected)
        try:
            async with self._scope:
                yield
        except Exception:
            if self._cause:
                raise self._cause from None
            raise
        finally:
            self._is_open = False
            self.free_memory()
            if self._watch:
                self._watch.cancel()

    def end(self, cause: Exception) -> None:
        """Break the request off."""
        if self._is_open:
            self._is_open, self._cause = False, cause
            self._scope.reschedule(0)

    def free_memory(self) -> None:
        """Give the body's share back, so that a caller who is slow to read the reply holds none."""
        if self in self._budget.queue:
            self._budget.queue.remove(self)
            self._budget.free += self.held

    async def read(self, encoding: str | None = None) -> Body:
        """The whole body. A small one is always let in, so that no flood keeps a frame out."""
        body, pieces = bytearray(), self._pieces()
        if encoding:
            self.expected = self._budget.limits.request_bytes
            pieces = inflated(pieces, encoding, self.check_size)
        async for piece in pieces:
            size = len(body) + len(piece)
            self.check_size(size)
            if piece and size > SMALL_BYTES:
                await self._budget.wait_for_turn(self)
                self._budget.free -= size - self.held
                self.held = size
            body += piece
        self.expected = len(body)
        self._watch = asyncio.create_task(self._notice_leaving())
        return body if len(body) > SMALL_BYTES else bytes(body)

    async def _pieces(self) -> AsyncIterator[bytes]:
        has_more = True
        while has_more:
            self._waiting_since = time.monotonic()
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                raise _stalled(IDLE_SECONDS) from None
            finally:
                self._waited += self.idle_seconds if self.held else 0
                self._waiting_since = None
            if message["type"] == "http.disconnect":
                raise CallerLeft
            has_more = message.get("more_body", False)
            yield message.get("body", b"")

    def check_size(self, size: int) -> None:
        self._budget.limits.check_bytes("request_bytes", size, "the request", "send it in parts")

    async def _notice_leaving(self) -> None:
        if (await self._receive())["type"] == "http.disconnect":
            self.end(CallerLeft())


def _stalled(seconds: float) -> Refusal:
    message = f"The upload sent nothing for {seconds:g} s, and was ended; send it again"
    return Refusal(408, message)
