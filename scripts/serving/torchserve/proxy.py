"""Passing the gateway's calls to TorchServe, over Unix sockets in the server's private folder."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from ....wire import InputError
from ....wire.handover import TICKET_HEADER
from ..gateway.calls import Answer, Call, Refusal
from ..gateway.handover import Handovers, Ticket, WorkerLost, is_placeholder

# TorchServe cannot read a request whose headers pass this together.
_HEADER_BYTES = 8192
# A reply up to this size is passed on in one piece.
_WHOLE_BYTES = 2**20
# A connection that is not heard for this long is taken to belong to a thread that is held.
_HEARD_SECONDS = 0.1
_NOT_OURS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")


class Proxy:
    """The gateway's way to TorchServe.

    Args:
        folder: The server's private folder.
        workers: How many workers each model has.
        model_api: Whether callers may register and unregister models.
        after_managing: Is called after each management call, which may have rotated a key.
    """

    def __init__(
        self, folder: Path, workers: int, model_api: bool, after_managing: Callable[[], None]
    ) -> None:
        self.inference_socket = folder / "inference.sock"
        self.management_socket = folder / "management.sock"
        self.handovers = Handovers(folder, workers)
        self._model_api, self._after_managing = model_api, after_managing
        self._blocks: set[object] = set()
        self._discarded: set[asyncio.Task[aiohttp.ClientResponse]] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        await self.handovers.start()
        kept = aiohttp.UnixConnector(str(self.inference_socket), limit=0)
        single = aiohttp.UnixConnector(str(self.management_socket), limit=0, force_close=True)
        try:
            async with _session(kept) as self._inference, _session(single) as self._management:
                yield
        finally:
            self.handovers.close()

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
        target = call.target
        is_model = target and not target.build.is_workflow
        queue = f"{target.build.name}/{target.place}" if target and is_model else None
        call.headers.pop(TICKET_HEADER, None)
        async with AsyncExitStack() as stack:
            ticket = stack.enter_context(self.handovers.ticket(queue))
            call.headers |= ticket.headers
            _check_headers(call.headers)
            asking = asyncio.create_task(self._forward(call, ticket))
            stack.callback(self._let_go, asking, ticket)
            try:
                either: list[asyncio.Future[Any]] = [asking, ticket.claimed]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if ticket.claimed.done() or is_placeholder(asking.result().headers):
                    yield await _from_worker(ticket)
                else:
                    ticket.answered()
                    yield await _from_frontend(asking.result())
            except WorkerLost:
                raise Refusal(500, "InternalServerException", "Worker died.") from None
            except aiohttp.ClientError as error:
                raise _lost(error) from None

    @asynccontextmanager
    async def manage(self, call: Call) -> AsyncIterator[Answer]:
        route = unquote(call.path).strip("/").partition("/")[0]
        if route == "models" and call.method in ("POST", "DELETE") and not self._model_api:
            message = "Requested method is not allowed, please refer to API document."
            raise Refusal(405, "MethodNotAllowedException", message)
        try:
            async with await self._send(self._management, call.method, call, call.body) as reply:
                answer = await _from_frontend(reply)
                await answer.gather()
        except aiohttp.ClientError as error:
            raise _lost(error) from None
        self._after_managing()
        yield answer

    async def _forward(self, call: Call, ticket: Ticket) -> aiohttp.ClientResponse:
        async def pieces(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
            async for piece in body:
                yield piece
            ticket.sent()

        if isinstance(call.body, bytes):
            ticket.sent()
        body = call.body if isinstance(call.body, bytes) else pieces(call.body)
        # TorchServe treats the methods alike, and aiohttp would try a PUT again with half a body.
        method = call.method if call.method == "OPTIONS" or not body else "POST"
        return await self._send(self._inference, "GET" if method == "HEAD" else method, call, body)

    async def _send(
        self,
        session: aiohttp.ClientSession,
        method: str,
        call: Call,
        body: bytes | AsyncIterator[bytes],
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
        return await request(headers=headers, data=body or None)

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


def _session(connector: aiohttp.UnixConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(),  # the workers have their own deadlines
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=_NOT_OURS,
        auto_decompress=False,
        read_bufsize=2**18,
    )


async def _send_if_heard(
    request: Callable[..., Awaitable[aiohttp.ClientResponse]],
    headers: dict[str, str],
    body: bytes | AsyncIterator[bytes],
    seconds: float,
) -> aiohttp.ClientResponse | None:
    """Send the body once TorchServe says "100 Continue". If it is late, send none and give None."""

    async def once_heard() -> AsyncIterator[bytes]:
        limit.reschedule(None)  # this raises if it has run out, so the body stays untouched
        if isinstance(body, bytes):
            yield body
        else:
            async for piece in body:
                yield piece

    # With no length given, even a request with no body is not whole until it has been heard.
    unsized = {name: value for name, value in headers.items() if name != "content-length"}
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds) as limit:
            return await request(headers=unsized, data=once_heard(), expect100=True)
    return None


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
    return Answer.of_reply(first, rest)


def _lost(error: aiohttp.ClientError) -> Refusal:
    message = f"TorchServe gave no reply ({type(error).__name__}); try again"
    return Refusal(503, "ServiceUnavailableException", message)
