"""`Client` for asyncio.

A call decodes, cuts, tracks and parses, which must not happen on the event loop. So each one runs
`Client`'s own code on a thread, over connections that it has to itself. To cancel it is to abort
those connections: the server sees its caller leave, and the thread wakes with an error.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from ..wire import Prediction, values
from ..wire.fields import check_options
from .async_stream import AsyncSources, AsyncStream, on_loop
from .client import DEFAULT_URL, client_over
from .http.bodies import Sendable
from .http.connection import Connection
from .http.errors import Aborted
from .uploads.long_video import OnProgress

T = TypeVar("T")


class AsyncClient:
    """A connection to a Framelane server for asyncio, with the methods of `Client`.

    No call blocks the event loop. Cancelling a call, as a timeout does, stops its work on the
    server. Close it, or use it in an `async with` block, to free its sockets.

    Args:
        url: The server's inference address. It may hold a user and password for a proxy.
        token: The server's inference token, if it asks for one.
        timeout: How many seconds an upload may stall, and then how long the reply may take.
        concurrency: How many calls may be under way. More wait their turn. Streams do not count.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        timeout: float = 300,
        concurrency: int = 100,
    ) -> None:
        check_options({"concurrency": concurrency}, {"concurrency": values.whole(1)})
        self._connection, self._concurrency = Connection(url, token, timeout), concurrency
        self._threads = ThreadPoolExecutor(concurrency, "framelane-call")
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._turns: tuple[asyncio.AbstractEventLoop, asyncio.Semaphore, asyncio.Lock] | None = None
        self._streams = weakref.WeakSet[AsyncStream]()

    async def predict(
        self,
        name: str,
        source: Sendable,
        *,
        workflow: bool = False,
        attributes: Any = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Prediction:
        """Send one video or some images, and wait for all the answers, as `Client.predict` does.

        Args:
            name: The served model or workflow.
            source: A video or images, in any form that `Client.predict` takes.
            workflow: Whether `name` is a workflow's.
            attributes: What second models are to say of each object.
            on_progress: After each part, is given how many results there are and will be. It is
                called on the event loop, and may be a coroutine function.
            **options: The request options, such as `fps=2`. docs/http.md lists them.
        """
        loop = asyncio.get_running_loop()

        def work(connection: Connection) -> Prediction:
            report = on_progress and on_loop(on_progress, loop, lambda: connection.is_aborted)
            return client_over(connection).predict(
                name,
                source,
                workflow=workflow,
                attributes=attributes,
                on_progress=report,
                **options,
            )

        # The caller's file must be back at its position before the caller can use it again.
        return await self._call(work, sees_it_end=getattr(source, "seekable", bool)())

    async def describe(self, name: str, *, workflow: bool = False) -> dict[str, Any]:
        """What a model takes and gives: its task, input size, labels, defaults and limits.

        Args:
            name: The served model or workflow.
            workflow: Whether `name` is a workflow's.
        """
        return await self._call(lambda own: client_over(own).describe(name, workflow=workflow))

    async def models(self) -> list[dict[str, Any]]:
        """The served models and workflows, each with its `name`, `task` and `workflow`."""
        return await self._call(lambda own: client_over(own).models())

    async def embed_texts(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        """An embedding for each text, to compare with an image-text model's frame embeddings.

        Args:
            name: The served image-text model.
            texts: The texts, in any script.
        """
        return await self._call(lambda own: client_over(own).embed_texts(name, texts))

    def stream(
        self, name: str, sources: AsyncSources, *, workflow: bool = False, **options: Any
    ) -> AsyncStream:
        """The results of cameras and files as they come, for `async for`.

        Args:
            name: The served model or workflow.
            sources: What `Client.stream` takes. A source may also be an async iterable of frames.
            workflow: Whether `name` is a workflow's.
            **options: Those of `Client.stream`. `on_record` is called on the event loop, and may
                be a coroutine function.
        """
        stream = AsyncStream(self._connection.fork(), name, sources, workflow, options)
        self._streams.add(stream)
        return stream

    async def close(self) -> None:
        """End the calls and streams that are under way, and close the connections.

        A later call opens new ones.
        """
        threads = self._threads
        self._threads = ThreadPoolExecutor(self._concurrency, "framelane-call")
        threads.shutdown(wait=False)
        for connection in list(self._busy):
            connection.abort()
        while self._idle:
            self._idle.pop().close()
        await asyncio.gather(*(stream.close() for stream in list(self._streams)))

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, work: Callable[[Connection], T], sees_it_end: bool = False) -> T:
        """What `work` gives on a thread, with a connection that it has to itself."""
        threads, loop, turns = self._threads, asyncio.get_running_loop(), self._turns
        if turns is None or turns[0] is not loop:  # the client may outlive a loop, but locks do not
            self._turns = turns = loop, asyncio.Semaphore(self._concurrency), asyncio.Lock()
        _, room, starting = turns
        async with room:
            # Starting a thread holds the loop up, so a burst of calls starts one in each round.
            async with starting:
                await asyncio.sleep(0)
            if threads is not self._threads:  # it was closed meanwhile
                raise Aborted
            connection = self._idle.pop() if self._idle else self._connection.fork()
            self._busy.add(connection)
            future = threads.submit(work, connection)
            try:
                return await asyncio.wrap_future(future)
            except asyncio.CancelledError:
                connection.abort()
                while sees_it_end and not future.done():
                    await asyncio.sleep(0.01)
                raise
            finally:
                self._busy.discard(connection)
                if connection.is_aborted or not future.done():
                    future.add_done_callback(lambda _: connection.close())
                else:
                    self._idle.append(connection)
