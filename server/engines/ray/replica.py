"""One model or workflow node as a Ray Serve replica."""

from __future__ import annotations

import asyncio
import importlib
import json
import os
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import ray
from ray.util.metrics import Counter

from ....common.folders import locked_folder
from ....common.imports import lasting_imports
from ....common.janitor import OWNER
from ....handlers import config
from ....handlers.pipeline.messages import REPLY_BYTES, Reply, Request, split_name
from ....handlers.pipeline.metrics import Usage, counters
from ...gpus import device_of
from ...telemetry import silence_here
from .local import keep_replica_to_loopback

# The header that marks a piece with more to come. TorchServe uses the same one.
MORE = "ts_stream_next"

Submit = Callable[[Request], Future[Reply]]


class Replica:
    """One copy of a model or a node.

    Args:
        name: What it is served as.
        archive: Holds a reference to the archive's bytes, so this node needs no copy of the store.
        function: The name of a function node, whose archive is the workflow's.
        threads: How many threads it may use.
        others: A workflow's other nodes. They are unused, but an application needs one root.
    """

    def __init__(
        self,
        name: str,
        archive: list[ray.ObjectRef[bytes]],
        function: str | None,
        threads: int,
        *others: object,
    ) -> None:
        keep_replica_to_loopback()
        silence_here()
        self._name = name
        self._device: str | None = None
        self._held = ExitStack()
        parent = os.environ.get(OWNER) or tempfile.gettempdir()
        folder = self._held.enter_context(locked_folder(parent))
        ZipFile(BytesIO(ray.get(archive[0]))).extractall(folder)
        self._counters: dict[str, Counter] = {}
        self._submit = self._load(folder, function, threads)

    def __del__(self) -> None:
        """Ray Serve calls this before it ends the process."""
        self._held.close()

    def device(self) -> Iterator[str | None]:
        """The kind of device on which the model runs. It is yielded, since the handles stream."""
        yield self._device

    def _load(self, folder: Path, function: str | None, threads: int) -> Submit:
        # Each is imported where it is needed, so that neither the gateway nor a node loads torch.
        with lasting_imports():
            from ....workflows import packed
            from ....workflows.base import Node, Place, set_threads

        sys.path.append(str(folder))
        if (folder / config.FILE).exists():
            with lasting_imports():
                from ....handlers.archive import load_pipeline
            pipeline = load_pipeline(self._name, folder, threads)
            pipeline.on_usage, self._device = self._count_usage, device_of(pipeline.model)
            return pipeline.submit
        if function:
            manifest = json.loads((folder / "WAR-INF" / "MANIFEST.json").read_text())
            entry = manifest["workflow"]["handler"]
        elif (folder / packed.FILE).exists():
            entry, function = "handler.py", "handle"
        else:
            return self._load_stock(folder, None)
        node = getattr(importlib.import_module(Path(entry).stem), function)
        if not isinstance(node, Node):
            return self._load_stock(folder, f"{entry}:{function}")
        with lasting_imports():
            node.preload()
        set_threads(threads)
        place = Place(self._name, threads, REPLY_BYTES)
        return _one_at_a_time(lambda request: node.answer(request, place))

    def _load_stock(self, folder: Path, entry: str | None) -> Submit:
        with lasting_imports():
            from ....handlers.torchserve.standalone import StockHandler
        loaded = StockHandler(self._name, folder, entry)
        self._device = device_of(loaded.handler)
        return _one_at_a_time(lambda request: loaded.answer([request])[0])

    async def pieces(self, request: Request) -> AsyncIterator[Reply]:
        """The pieces of a streamed reply, or the one piece of any other.

        Ray cancels this when the caller leaves, and the work then stops at its next slice.
        """
        loop, gone = asyncio.get_running_loop(), threading.Event()
        ready = asyncio.Queue[Reply | None]()

        def send(piece: Reply | None) -> None:
            loop.call_soon_threadsafe(ready.put_nowait, piece)

        # A workflow takes a node's first piece for its whole reply.
        streams = None if split_name(self._name)[1] else send
        parts = [
            replace(part, value=part.value.data) if isinstance(part.value, np.ndarray) else part
            for part in request.parts
        ]
        last = self._submit(replace(request, parts=parts, send=streams, gone=gone.is_set))
        last.add_done_callback(lambda _: send(None))
        try:
            while piece := await ready.get():
                yield replace(piece, headers={**piece.headers, MORE: "true"})
        finally:
            gone.set()
            last.cancel()
        reply, node = last.result(), ray.get_runtime_context().get_node_id()
        yield replace(reply, headers={**reply.headers, "Framelane-Node": node})

    def _count_usage(self, usage: Usage, replies: Sequence[Reply]) -> None:
        for name, value, own_labels in counters(usage, replies):
            labels = own_labels | {"ModelName": self._name}
            if name not in self._counters:
                self._counters[name] = Counter(name, tag_keys=tuple(labels))
            if value > 0:
                self._counters[name].inc(value, labels)


def _one_at_a_time(answer: Callable[[Request], Reply]) -> Submit:
    worker = ThreadPoolExecutor(1)
    return lambda request: worker.submit(answer, request)
