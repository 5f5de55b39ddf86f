"""Answering the gateway's calls on Ray Serve, as TorchServe's frontend would."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError

from ....handlers.pipeline.messages import Part, Reply, Request
from ....web.answers import Answer, Refusal
from ...gateway.calls import MULTIPART, SMALL_BYTES, Body, Call, WorkerLost, answer_of, by_size
from ...gateway.forms import media_type, read_form
from ...store.catalogue import Loaded, Workers
from .loader import RayLoader
from .replica import MORE


class RayCaller:
    def __init__(self, loader: RayLoader) -> None:
        self._loader = loader

    def opened(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    @asynccontextmanager
    async def ask(self, call: Call) -> AsyncIterator[Answer]:
        target = call.target
        if target is None:
            yield _without_model(call.path)
            return
        if call.version not in (None, target.build.version):
            raise Refusal.no_model(target.build.name)
        request = await by_size(_read, call)
        with ExitStack() as unfinished:
            try:
                if target.build.is_workflow:
                    yield answer_of(await self._run_graph(target, request, unfinished))
                else:
                    yield await self._run_model(target, request, unfinished)
                unfinished.pop_all()
            except (BackPressureError, DeploymentUnavailableError):
                raise Refusal(503, "The queue is full.") from None
            except RayActorError:
                raise WorkerLost from None

    async def workers(self, targets: Sequence[Loaded]) -> list[Workers]:
        return await asyncio.to_thread(self._loader.count_workers, targets)

    def _start(self, target: Loaded, name: str, request: Request, unfinished: ExitStack) -> Any:
        pieces = self._loader.handles[target][name].pieces.remote(request)
        unfinished.callback(pieces.cancel)
        return pieces

    async def _run_model(self, target: Loaded, request: Request, unfinished: ExitStack) -> Answer:
        pieces = self._start(target, target.build.name, request, unfinished)
        first: Reply = await anext(pieces)
        rest = (piece.body async for piece in pieces) if MORE in first.headers else None
        return answer_of(first, rest)

    async def _run_graph(self, target: Loaded, request: Request, unfinished: ExitStack) -> Reply:
        """As TorchServe does: statuses are ignored, and a node's parents come under their names."""
        graph = target.build.graph
        outputs: dict[str, asyncio.Task[bytes]] = {}

        async def run(node: str) -> bytes:
            parents = [parent for parent, children in graph.items() if node in children]
            parts = [Part(p if len(parents) > 1 else "body", await outputs[p]) for p in parents]
            headers = {k: v for k, v in request.headers.items() if k != "content-type"}
            given = replace(request, parts=parts, headers=headers) if parents else request
            name = f"{target.build.name}__{node}"
            reply: Reply = await anext(self._start(target, name, given, unfinished))
            return reply.body

        for node in graph:
            outputs[node] = asyncio.create_task(run(node))
            unfinished.callback(outputs[node].cancel)
        await asyncio.gather(*outputs.values())
        leaves = {node: outputs[node].result() for node, children in graph.items() if not children}
        if len(leaves) == 1:
            return Reply(next(iter(leaves.values())))
        return Reply(b"{%s}" % b",".join(b'"%s":%s' % (n.encode(), b) for n, b in leaves.items()))


def _without_model(path: str) -> Answer:
    match path.strip("/").split("/"):
        case ["ping"]:
            return Answer.of_json({"status": "Healthy"})
        case ["wfpredict", name, *_]:
            raise Refusal.no_model(name, is_workflow=True)
        case ["predictions", name, *_] | ["models", name, "invoke"]:
            raise Refusal.no_model(name)
    raise Refusal.no_route()


def _shared(content: Body | memoryview) -> Any:
    """A replica reads an array straight from Ray's object store, where it would copy bytes."""
    return np.frombuffer(content, np.uint8) if len(content) > SMALL_BYTES else bytes(content)


def _read(call: Call) -> Request:
    query = parse_qsl(call.query, keep_blank_values=True)
    parts = [Part(name, value.encode(), False) for name, value in query]
    if media_type(call.headers) == MULTIPART:
        parts += [Part(name, _shared(data), is_file) for name, data, is_file in read_form(call)]
    else:
        parts.append(Part("body", _shared(call.body)))
    return Request(parts=parts, headers=call.headers, id=call.id)
