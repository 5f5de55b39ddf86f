"""Finding the request that kills workers, so that it is refused and the others are answered."""

from __future__ import annotations

import asyncio
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ...web.answers import Refusal
from ...wire import InputError
from .calls import Call, WorkerLost, by_size
from .forms import boundary_of, find_parts

# A worker may also die of something else while a request is tried again, but hardly twice.
_MOST_LOSSES = 3
_MEMORY_SECONDS = 3600
_TURN_SECONDS = 600
# An engine needs a moment to learn that a worker is gone, and until then gives it more requests.
_SETTLE_SECONDS = 0.5


@dataclass(frozen=True, order=True, slots=True)
class _Fingerprint:
    """What tells one request from another. Small bodies sort first."""

    size: int
    checksum: int
    build: str


class Quarantine:
    """The requests that were under way in a worker when it died.

    Any of them may be the cause, so they are tried again one at a time for each build, smallest
    first. One that is answered is cleared, and one that goes on losing workers is refused.
    """

    def __init__(self) -> None:
        self._losses: dict[_Fingerprint, int] = {}
        self._waiting: list[_Fingerprint] = []
        self._builds_on_trial: set[str] = set()

    @asynccontextmanager
    async def attempt(self, call: Call) -> AsyncIterator[None]:
        """A block in which `call` is put to its engine. It may be repeated after WorkerLost."""
        request = await by_size(_fingerprint, call)
        is_on_trial = request in self._losses
        if is_on_trial:
            await self._wait_for_turn(request)
            self._builds_on_trial.add(request.build)
        try:
            yield
            if is_on_trial:
                self._losses.pop(request, None)
        except WorkerLost:
            if request not in self._losses:
                self._losses[request] = 1
                forget = self._losses.pop
                asyncio.get_running_loop().call_later(_MEMORY_SECONDS, forget, request, None)
            elif is_on_trial:
                self._losses[request] += 1
            raise
        finally:
            if is_on_trial:
                self._builds_on_trial.remove(request.build)

    async def _wait_for_turn(self, request: _Fingerprint) -> None:
        began = time.monotonic()
        self._waiting.append(request)
        try:
            while self._losses.get(request, 0) < _MOST_LOSSES:
                waited = time.monotonic() - began
                first = min(each for each in self._waiting if each.build == request.build)
                is_free = request.build not in self._builds_on_trial
                if waited > _SETTLE_SECONDS and is_free and first == request:
                    return
                if waited > _TURN_SECONDS:
                    message = "A worker died, and its requests are tried one by one; try again"
                    raise Refusal(503, message)
                await asyncio.sleep(0.02)
        finally:
            self._waiting.remove(request)
        raise InputError(
            "kills_worker",
            f"the model's worker died each of the {_MOST_LOSSES} times that it was given this "
            "request, so it is refused for an hour or until the model is replaced; the server's "
            "log may say why. Encode the file again, or ask for fewer frames",
        )


def _fingerprint(call: Call) -> _Fingerprint:
    assert call.target
    # A multipart body has another boundary each time that it is sent.
    boundary, view = boundary_of(call.headers), memoryview(call.body)
    parts = [view[content] for _, content in find_parts(call.body, boundary)] if boundary else []
    checksum = zlib.crc32(call.options.encode())
    for part in parts or [view]:
        checksum = zlib.crc32(part, checksum)
    build = call.target.build
    return _Fingerprint(sum(map(len, parts or [view])), checksum, f"{build.name}/{build.digest}")
