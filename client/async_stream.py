"""A running stream, as an asyncio program sees it."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

from ..wire import Result
from .client import client_over
from .flow.shared import POLL
from .http.connection import Connection
from .http.errors import Aborted
from .sources.discovery import Sources
from .stream import Stream

T = TypeVar("T")
AsyncSources: TypeAlias = Sources | AsyncIterable[Any] | list[Any] | Mapping[str, Any]

_END = object()


class AsyncStream:
    """The results of cameras and files, as an async iterator. `AsyncClient.stream` makes it.

    It opens at `async with`, or when the first result is asked for. It ends when the sources do,
    at `stop` or `close`, when its `async for` is left, or when a wait for a result is cancelled.

    Args:
        connection: A connection that is this stream's alone.
        name: The served model or workflow.
        sources: What to read.
        workflow: Whether `name` is a workflow's.
        options: The keywords of `Client.stream`.
    """

    def __init__(
        self,
        connection: Connection,
        name: str,
        sources: AsyncSources,
        workflow: bool,
        options: Mapping[str, Any],
    ) -> None:
        self._connection, self._asked = connection, (name, sources, workflow, options)
        self._thread = ThreadPoolExecutor(1, "framelane-stream")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stream: Stream | None = None
        self._ended: Future[None] | None = None
        self._is_stopped = False

    @property
    def preview_url(self) -> str | None:
        """The address of the preview page, or None if there is none or the stream is not open."""
        return self._stream.preview_url if self._stream else None

    def stop(self) -> None:
        """Read no more, but go on giving the answers for what was read."""
        self._is_stopped = True
        if self._stream:
            self._stream.stop()

    async def close(self) -> None:
        """End at once, with the requests that are under way. Their frames count as dropped."""
        await asyncio.shield(asyncio.wrap_future(self._end()))

    aclose = close

    def summary(self) -> dict[str, Any]:
        """The counts so far, as `Stream.summary` gives them."""
        return self._open_stream().summary()

    def status(self) -> list[dict[str, Any]]:
        """How each source is doing now, as `Stream.status` gives it."""
        return self._open_stream().status()

    async def __aiter__(self) -> AsyncIterator[Result]:
        # A generator, since asyncio closes one when its loop is left, however that happens.
        try:
            while (result := await anext(self, None)) is not None:
                yield result
        finally:
            self._end()

    async def __anext__(self) -> Result:
        await self._open()
        result = await self._on_thread(lambda: next(self._stream, None) if self._stream else None)
        if result is None:
            await self.close()
            raise StopAsyncIteration
        return result

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __del__(self) -> None:
        if self._loop and not self._ended:
            with suppress(RuntimeError):  # the loop is closed, and the stream goes by itself
                self._loop.call_soon_threadsafe(self._end)

    def _open_stream(self) -> Stream:
        if self._stream is None:
            raise RuntimeError("the stream is not open yet; use `async with`, or take a result")
        return self._stream

    async def _open(self) -> None:
        if self._loop:
            return
        name, sources, workflow, options = self._asked
        # The stream's threads get no reference to self, so that letting go of it ends them.
        self._loop = loop = asyncio.get_running_loop()
        connection = self._connection
        if callable(take := options.get("on_record")):
            # The records of the objects that are still in view come as the stream closes.
            take = on_loop(take, loop, lambda: connection.is_aborted and not loop.is_running())
            options = {**options, "on_record": take}
        sources = _as_sync(sources, lambda step: on_loop(step, loop, lambda: connection.is_aborted))

        def make() -> None:
            client = client_over(connection)
            self._stream = client.stream(name, sources, workflow=workflow, **options)
            if self._is_stopped:
                self._stream.stop()

        await self._on_thread(make)

    async def _on_thread(self, step: Callable[[], T]) -> T | None:
        """What `step` gives on the stream's thread, or None if the stream has ended by then."""
        try:
            return None if self._ended else await asyncio.wrap_future(self._thread.submit(step))
        except Aborted:
            return None
        except BaseException:
            self._end()
            raise

    def _end(self) -> Future[None]:
        """Begin to close, without waiting for it."""
        if self._ended is None:
            self._connection.abort()
            if self._stream:  # its own thread may be waiting for a camera, and this wakes it
                threading.Thread(target=self._stream.engine.close, daemon=True).start()
            self._ended = self._thread.submit(self._close)
            self._thread.shutdown(wait=False)
        return self._ended

    def _close(self) -> None:
        with closing(self._connection), suppress(Aborted):
            if self._stream:
                self._stream.close()


def on_loop(
    function: Callable[..., Any], loop: asyncio.AbstractEventLoop, is_over: Callable[[], bool]
) -> Callable[..., Any]:
    """`function` for a thread to call. It runs on `loop`, and is awaited there if it needs that.

    The thread waits for it, and raises `Aborted` once `is_over` says so.
    """

    async def call(*arguments: Any) -> Any:
        given = function(*arguments)
        return await given if inspect.isawaitable(given) else given

    def from_thread(*arguments: Any) -> Any:
        if is_over() or loop.is_closed():
            raise Aborted
        future = asyncio.run_coroutine_threadsafe(call(*arguments), loop)
        while wait([future], POLL).not_done:
            if is_over() or loop.is_closed():
                future.cancel()
                raise Aborted
        return future.result()

    return from_thread


def _as_sync(sources: Any, bridge: Callable[[Callable[..., Any]], Callable[..., Any]]) -> Any:
    """The sources, with a plain iterator in the place of each async one."""

    def frames(source: AsyncIterable[Any]) -> Iterator[Any]:
        take = bridge(partial(anext, aiter(source), _END))
        while (frame := take()) is not _END:
            yield frame

    def one(source: Any) -> Any:
        return frames(source) if isinstance(source, AsyncIterable) else source

    if isinstance(sources, Mapping):
        return {name: one(source) for name, source in sources.items()}
    return list(map(one, sources)) if isinstance(sources, list | tuple) else one(sources)
