"""Passing the gateway's calls to TorchServe, over Unix sockets in the server's private folder."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from ....web.answers import Answer, Refusal
from ....wire import InputError
from ....wire.handover import PLACEHOLDER_HEADER
from ...gateway.calls import Body, Call, WorkerLost, answer_of
from ...gateway.handover import Handovers, Ticket
from ...store.catalogue import Loaded, Workers
from .bodies import BodyStore
from .jvm import socket_path
from .log import ServerLog, Worker

# TorchServe cannot read a request whose headers pass this together.
_HEADER_BYTES = 8192
# A reply up to this size is passed on in one piece.
_WHOLE_BYTES = 2**20
# A connection that is not heard for this long is taken to belong to a thread that is held.
_HEARD_SECONDS = 0.1
# TorchServe logs that a worker has stopped just after it has failed that worker's requests.
_LOG_SECONDS = 0.25
_NOT_OURS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")


class Proxy:
    """The gateway's way to TorchServe.

    Args:
        folder: The server's private folder.
        workers: How many workers each model has.
        log: TorchServe's output, which says when workers start and stop.
        model_api: Whether callers may register and unregister models.
        after_managing: Is called after each management call, which may have rotated a key.
    """

    def __init__(
        self,
        folder: Path,
        workers: int,
        log: ServerLog,
        model_api: bool,
        after_managing: Callable[[], None],
    ) -> None:
        self._handovers, self._bodies = Handovers(folder, workers), BodyStore(folder)
        self.environment = self._handovers.environment | self._bodies.environment
        self._folder, self._log = folder, log
        self._model_api, self._after_managing = model_api, after_managing
        self._blocks: set[object] = set()
        self._discarded: set[asyncio.Task[aiohttp.ClientResponse]] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with (
            self._handovers.opened(),
            self._bodies.opened(),
            _session(self._folder, "inference") as self._inference,
            _session(self._folder, "management") as self._management,
            _session(self._folder, "metrics") as self._metrics,
        ):
            yield

    @contextmanager
    def blocking(self) -> Iterator[None]:
        """Marks a management call that holds one of TorchServe's network threads, from any thread.

        Each connection belongs to one of those threads, and registering a workflow holds its thread
        until every node has loaded. Meanwhile a request first tests its connection.
        """
        mark = object()
        self._blocks.add(mark)
        try:
            yield
        finally:
            self._blocks.discard(mark)

    @asynccontextmanager
    async def ask(self, call: Call) -> AsyncIterator[Answer]:
        target, began = call.target, time.monotonic()
        is_model = target and not target.build.is_workflow
        queue = f"{target.build.name}/{target.place}" if target and is_model else None
        workers = [*chain(*self._log.workers_of(target))] if target else []
        async with AsyncExitStack() as stack:
            ticket = stack.enter_context(self._handovers.ticket(queue))
            call.headers |= ticket.headers
            _check_headers(call.headers)
            # A stock model with a Python or a launcher of its own cannot fetch a body.
            can_fetch = workers and all(worker.device is not None for worker in workers)
            asking = asyncio.create_task(self._forward(call, ticket, bool(can_fetch)))
            stack.callback(self._let_go, asking, ticket)
            try:
                either: list[asyncio.Future[Any]] = [asking, ticket.claimed]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if ticket.claimed.done() or PLACEHOLDER_HEADER in asking.result().headers:
                    yield await _from_worker(ticket)
                    return
                ticket.answered()
                answer = await _from_frontend(asking.result())
                if target and await _is_loss(answer, target, workers, began):
                    raise WorkerLost
                yield answer
            except aiohttp.ClientError as error:
                raise _lost(error) from None

    async def workers(self, targets: Sequence[Loaded]) -> list[Workers]:
        return [
            Workers(
                min(sum(worker.is_ready for worker in unit) for unit in units),
                frozenset(worker.device for unit in units for worker in unit if worker.device),
            )
            for units in map(self._log.workers_of, targets)
        ]

    async def metrics(self, call: Call) -> Answer:
        return await self._ask_whole(self._metrics, call)

    async def manage(self, call: Call) -> Answer:
        route = unquote(call.path).strip("/").partition("/")[0]
        if route == "models" and call.method in ("POST", "DELETE") and not self._model_api:
            message = "Requested method is not allowed, please refer to API document."
            raise Refusal(405, message)
        answer = await self._ask_whole(self._management, call)
        self._after_managing()
        return answer

    async def _ask_whole(self, session: aiohttp.ClientSession, call: Call) -> Answer:
        try:
            async with await self._send(session, call.method, call, call.body) as reply:
                answer = await _from_frontend(reply)
                await answer.gather()
        except aiohttp.ClientError as error:
            raise _lost(error) from None
        return answer

    async def _forward(self, call: Call, ticket: Ticket, can_fetch: bool) -> aiohttp.ClientResponse:
        # TorchServe treats the methods alike, and aiohttp would send a PUT again by itself.
        method = call.method if call.method == "OPTIONS" or not call.body else "POST"
        method = "GET" if method == "HEAD" else method
        async with self._bodies.holding(call) if can_fetch else nullcontext(call.body) as body:
            ticket.sent()
            return await self._send(self._inference, method, call, body)

    async def _send(
        self, session: aiohttp.ClientSession, method: str, call: Call, body: Body
    ) -> aiohttp.ClientResponse:
        url = URL.build(
            scheme="http", host="localhost", path=_path(call), query_string=call.query, encoded=True
        )
        # aiohttp writes headers as UTF-8, so this gives TorchServe the bytes that the caller sent.
        headers = {k: v.encode("latin-1").decode(errors="replace") for k, v in call.headers.items()}
        request = partial(session.request, method, url, allow_redirects=False)
        seconds = _HEARD_SECONDS
        while self._blocks:
            if reply := await _send_if_heard(request, headers, body, seconds):
                return reply
            seconds *= 2
        data = _in_pieces(body) if len(body) > _WHOLE_BYTES else body or None
        return await request(headers=headers, data=data)

    def _let_go(self, asking: asyncio.Task[aiohttp.ClientResponse], ticket: Ticket) -> None:
        """A claimed request's placeholder is still awaited, so that its connection can be kept."""
        self._discarded.add(asking)
        asking.add_done_callback(self._release)
        if not ticket.claimed.done():
            asking.cancel()

    def _release(self, asking: asyncio.Task[aiohttp.ClientResponse]) -> None:
        self._discarded.discard(asking)
        if not asking.cancelled() and not asking.exception():
            asking.result().release()


def _session(folder: Path, port: str) -> aiohttp.ClientSession:
    path = socket_path(folder, port)
    return aiohttp.ClientSession(
        connector=aiohttp.UnixConnector(path, limit=0, force_close=port != "inference"),
        timeout=aiohttp.ClientTimeout(),  # the workers have their own deadlines
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=_NOT_OURS,
        auto_decompress=False,
        read_bufsize=2**18,
    )


async def _send_if_heard(
    request: Callable[..., Awaitable[aiohttp.ClientResponse]],
    headers: dict[str, str],
    body: Body,
    seconds: float,
) -> aiohttp.ClientResponse | None:
    """Send the body once TorchServe says "100 Continue". If it is late, send none and give None."""

    async def once_heard() -> AsyncIterator[bytes]:
        limit.reschedule(None)  # this raises if it has run out, so the body stays untouched
        async for piece in _in_pieces(body):
            yield piece

    # With no length given, even a request with no body is not whole until it has been heard.
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds) as limit:
            return await request(headers=headers, data=once_heard(), expect100=True)
    return None


async def _in_pieces(body: Body) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _WHOLE_BYTES):
        yield bytes(body[start : start + _WHOLE_BYTES])


async def _is_loss(answer: Answer, target: Loaded, workers: list[Worker], began: float) -> bool:
    """Whether TorchServe failed a request because a worker died. For a workflow it does not say."""
    if answer.status < 500 or answer.body.startswith(b'{"error"'):
        return False
    if not target.build.is_workflow:
        return b'"Worker died."' in answer.body
    await asyncio.sleep(_LOG_SECONDS)
    return any(worker.lost_at > began for worker in workers)


def _path(call: Call) -> str:
    """The path, with a stand-in's name or version in place of the usual one."""
    target, parts = call.target, call.path.split("/")
    if target and target.is_stand_in:
        if target.build.is_workflow:
            parts[2] = quote(target.place)
        elif call.version == target.build.version:
            parts[3] = quote(target.place)
    return "/".join(parts)


def _check_headers(headers: dict[str, str]) -> None:
    if sum(len(name) + len(value) + 2 for name, value in headers.items()) > _HEADER_BYTES:
        raise InputError(
            "bad_request",
            f"the headers and the query pass {_HEADER_BYTES} bytes together; "
            "send long options in a multipart field named options",
        )


async def _from_frontend(reply: aiohttp.ClientResponse) -> Answer:
    headers = {
        name.decode("latin-1").lower(): value.decode("latin-1") for name, value in reply.raw_headers
    }
    if reply.content_length is not None and reply.content_length <= _WHOLE_BYTES:
        return Answer(reply.status, headers, await reply.read())
    return Answer(reply.status, headers, await reply.content.readany(), reply.content.iter_any())


async def _from_worker(ticket: Ticket) -> Answer:
    pieces = ticket.pieces()
    first, is_last = await anext(pieces)
    rest = None if is_last else (piece.body async for piece, _ in pieces)
    return answer_of(first, rest)


def _lost(error: aiohttp.ClientError) -> Refusal:
    message = f"TorchServe gave no reply ({type(error).__name__}); try again"
    return Refusal(503, message)
