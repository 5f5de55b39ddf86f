"""The gateway's side of the hand-over that lets TorchServe's workers take turns between requests.

wire/handover.py says why it is needed, and what the messages are. Use it so:

    handovers = Handovers(folder, workers)     # give handovers.environment to TorchServe
    async with handovers.opened():             # for as long as the gateway runs
        ...

    with handovers.ticket(model) as ticket:    # leaving this tells the worker to stop
        ...  # forward the request with ticket.headers added, and call ticket.sent()
        ...  # wait for TorchServe's reply, or for the future ticket.claimed, whichever is first
        if ticket.claimed.done() or PLACEHOLDER_HEADER in reply.headers:
            async for piece, last in ticket.pieces():  # the first has the status and headers
                ...

TorchServe's own reply to a claimed request is a placeholder, or an error if the worker dies, and
can be thrown away whenever it comes. Give a workflow's request a ticket too, with no model.
"""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ...handlers.pipeline.messages import Reply
from ...wire import handover
from .calls import WorkerLost

# A request has waited too long by now, even if not every worker seems to be held.
_LONGEST_WAIT = 1.0
# How long a worker that was asked for room has to make it, before another is asked.
_ASK_AGAIN = 0.3
# Seconds past a request's deadline after which its worker is taken to have hung.
_GRACE = 60.0


class Ticket:
    """One request that is on its way to a worker, or is being worked on."""

    def __init__(self, owner: Handovers, model: str | None) -> None:
        self.id, self.model, self._owner = secrets.token_hex(12), model, owner
        self.headers = {handover.TICKET_HEADER: self.id}
        self.claimed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.waiting_since: float | None = None
        # The worker that works on it, and whether that worker still holds its TorchServe batch.
        self.worker: int | None = None
        self.holds_worker = False
        self.asked_at: float | None = None
        self.seconds = 0.0
        self.writers: list[asyncio.StreamWriter] = []
        self.received: asyncio.Queue[tuple[Reply, bool] | None] = asyncio.Queue()

    def sent(self) -> None:
        """Say that the whole body has gone to TorchServe, so it now waits only for a worker."""
        if self.worker is None:
            self.waiting_since = time.monotonic()
            self._owner.make_room(self.model)

    def answered(self) -> None:
        """Say that TorchServe has begun its own reply, so the request waits no longer."""
        self.waiting_since = None

    async def pieces(self) -> AsyncIterator[tuple[Reply, bool]]:
        """Each piece of the reply, with whether it is the last. Raises WorkerLost."""
        with suppress(TimeoutError):
            while piece := await asyncio.wait_for(self.received.get(), self.seconds + _GRACE):
                yield piece
                if piece[1]:
                    return
        raise WorkerLost


class Handovers:
    """The socket that workers claim requests on, and the tickets of the requests under way.

    Args:
        folder: A private folder for the socket.
        workers: How many workers each model has.
    """

    def __init__(self, folder: Path, workers: int) -> None:
        self._path, self._workers = str(folder / "handover.sock"), workers
        self.environment = {handover.SOCKET_VARIABLE: self._path}
        self._tickets: dict[str, Ticket] = {}
        self._timers: dict[str | None, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        with closing(
            await asyncio.start_unix_server(self._listen, self._path, limit=2**20, backlog=1024)
        ):
            yield

    @contextmanager
    def ticket(self, model: str | None) -> Iterator[Ticket]:
        """A ticket for one request. `model` names the workers that it waits for."""
        ticket = Ticket(self, model)
        self._tickets[ticket.id] = ticket
        try:
            yield ticket
        finally:
            del self._tickets[ticket.id]
            for writer in ticket.writers:
                writer.close()

    def make_room(self, model: str | None) -> None:
        """If requests wait while every worker is held, ask the least busy one to step aside.

        A worker is otherwise left to hold its batch, so that new requests go to idle workers.
        """
        tickets, now = [t for t in self._tickets.values() if t.model == model], time.monotonic()
        waits = [now - t.waiting_since for t in tickets if t.waiting_since is not None]
        holding = [ticket for ticket in tickets if ticket.holds_worker]
        if not waits or not holding:
            return
        all_held = len({ticket.worker for ticket in holding}) >= self._workers
        asked = {t.worker: t.asked_at for t in holding if t.asked_at is not None}
        others = [ticket for ticket in holding if ticket.worker not in asked]
        is_due = all_held or max(waits) > _LONGEST_WAIT
        if others and is_due and now - max(asked.values(), default=-_ASK_AGAIN) >= _ASK_AGAIN:
            chosen = min(others, key=lambda t: sum(each.worker == t.worker for each in tickets))
            for ticket in others:
                if ticket.worker == chosen.worker:
                    ticket.asked_at = now
                    if not ticket.writers[0].is_closing():  # its worker may just have died
                        ticket.writers[0].write(handover.STEP_ASIDE)
        if model not in self._timers:
            self._timers[model] = asyncio.get_running_loop().call_later(0.05, self._again, model)

    def _again(self, model: str | None) -> None:
        del self._timers[model]
        self.make_room(model)

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            fields, _ = await _read_message(reader)
            if ticket := self._tickets.get(fields["ticket"]):  # otherwise the caller has left
                ticket.writers.append(writer)
                if "worker" not in fields:
                    await reader.read()
                    return
                try:
                    await self._take_reply(ticket, fields, reader)
                finally:
                    ticket.holds_worker = False
                    ticket.received.put_nowait(None)

    async def _take_reply(
        self, ticket: Ticket, claim: dict[str, Any], reader: asyncio.StreamReader
    ) -> None:
        """Pieces are read at once, so that a caller who is slow to take them holds no worker."""
        ticket.worker, ticket.seconds = claim["worker"], claim["seconds"] or 0
        ticket.holds_worker, ticket.waiting_since = True, None
        if not ticket.claimed.done():
            ticket.claimed.set_result(None)
        self.make_room(ticket.model)
        while True:
            fields, body = await _read_message(reader)
            if "aside" in fields:
                ticket.holds_worker = False
                continue
            reply = Reply(body, fields["status"], fields["type"], fields["headers"])
            ticket.received.put_nowait((reply, fields["last"]))
            if fields["last"]:
                return


async def _read_message(reader: asyncio.StreamReader) -> tuple[dict[str, Any], bytes]:
    head, body = handover.LENGTHS.unpack(await reader.readexactly(handover.LENGTHS.size))
    return json.loads(await reader.readexactly(head)), await reader.readexactly(body)
