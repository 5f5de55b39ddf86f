"""One model or workflow node as a Ray Serve replica."""

from __future__ import annotations

import asyncio
import importlib
import json
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import ray
from ray import serve
from ray.util.metrics import Counter

from ....handlers.pipeline.messages import Reply, Request
from .local import keep_replica_to_loopback

# The header that marks a piece with more to come. TorchServe uses the same one.
MORE = "ts_stream_next"


class Replica:
    """`archive` holds a reference to the archive's bytes, so this node needs no copy of the store.

    `function` names a function node, whose archive is the workflow's.
    """

    def __init__(
        self,
        name: str,
        archive: list[ray.ObjectRef[bytes]],
        function: str | None,
        threads: int,
        batch: int,
    ) -> None:
        keep_replica_to_loopback()
        self._name = name
        self._folder = tempfile.TemporaryDirectory(prefix="framelane-")
        ZipFile(BytesIO(ray.get(archive[0]))).extractall(self._folder.name)
        self._counters: dict[str, Counter] = {}
        self._work = self._load(Path(self._folder.name), function, threads)
        self._answer.set_max_batch_size(batch)

    def _load(
        self, folder: Path, function: str | None, threads: int
    ) -> Callable[[Sequence[Request]], list[Reply]]:
        # Imported here, so that the command and the gateway do not load torch.
        from ....handlers import archive, config
        from ....handlers.pipeline.metrics import counters
        from ....handlers.torchserve.standalone import StockHandler
        from ....workflows import packed
        from ....workflows.base import Node, Place

        sys.path.append(str(folder))
        if (folder / config.FILE).exists():
            pipeline = archive.load_pipeline(self._name, folder, threads)

            def work(requests: Sequence[Request]) -> list[Reply]:
                replies = pipeline.answer(requests)
                for counter, value, labels in counters(pipeline.usage, replies):
                    self._count(counter, value, labels)
                return replies

            return work
        if function:
            entry = json.loads((folder / "WAR-INF" / "MANIFEST.json").read_text())["workflow"][
                "handler"
            ]
            node = getattr(importlib.import_module(Path(entry).stem), function)
            if not isinstance(node, Node):
                return StockHandler(self._name, folder, f"{entry}:{function}").answer
        elif (folder / packed.FILE).exists():
            node = packed.load_node(folder)
        else:
            return StockHandler(self._name, folder).answer
        place = Place(self._name, threads, archive.REPLY_BYTES)
        return lambda requests: [node.answer(request, place) for request in requests]

    async def pieces(self, request: Request) -> AsyncIterator[Reply]:
        """The pieces of a streamed reply, or the one piece of any other."""
        loop = asyncio.get_running_loop()
        ready = asyncio.Queue[Reply | None]()

        def send(piece: Reply) -> None:
            loop.call_soon_threadsafe(ready.put_nowait, piece)

        last = asyncio.ensure_future(self._answer(replace(request, send=send)))
        last.add_done_callback(lambda _: ready.put_nowait(None))
        while piece := await ready.get():
            yield replace(piece, headers={**piece.headers, MORE: "true"})
        reply = await last
        node = ray.get_runtime_context().get_node_id()
        yield replace(reply, headers={**reply.headers, "Framelane-Node": node})

    @serve.batch(batch_wait_timeout_s=0.002)  # type: ignore[untyped-decorator]
    async def _answer(self, requests: list[Request]) -> list[Reply]:
        return await asyncio.to_thread(self._work, requests)  # health checks go on meanwhile

    def _count(self, name: str, value: float, labels: dict[str, str]) -> None:
        labels = labels | {"ModelName": self._name}
        if name not in self._counters:
            self._counters[name] = Counter(name, tag_keys=tuple(labels))
        if value > 0:
            self._counters[name].inc(value, labels)
