"""TorchServe's inference routes on Ray Serve."""

from __future__ import annotations

import asyncio
import hmac
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response, StreamingResponse

from ....handlers.pipeline.messages import Part, Reply, Request
from ....wire import InputError, Limits
from ..ray.local import keep_replica_to_loopback
from ..ray.replica import MORE

# A little above the handler's own limit, as in config.properties.
_LIMITS = Limits(request_bytes=Limits().request_bytes + 2**20)


class Gateway:
    """`graphs` has each workflow's dag, parents first. `token` is a key and its expiry."""

    def __init__(
        self,
        replicas: dict[str, Any],
        graphs: dict[str, dict[str, list[str]]],
        token: tuple[str, float] | None,
    ) -> None:
        keep_replica_to_loopback()
        self._replicas = {name: handle.options(stream=True) for name, handle in replicas.items()}
        self._graphs, self._token = graphs, token

    async def __call__(self, http: HttpRequest) -> Response:
        if not self._admits(http.headers.get("authorization", "")):
            return _refusal(400, "InvalidKeyException", "Token Authorization failed.")
        try:
            return await self._route(http)
        except InputError as error:
            return _response(Reply.failure(error.notice))
        except BackPressureError:
            return _refusal(503, "ServiceUnavailableException", "The queue is full.")
        except RayActorError:
            return _refusal(500, "InternalServerException", "Worker died.")

    def _admits(self, header: str) -> bool:
        if self._token is None:
            return True
        key, expires = self._token
        return (
            hmac.compare_digest(header.encode(), f"Bearer {key}".encode()) and time.time() < expires
        )

    async def _route(self, http: HttpRequest) -> Response:
        match http.url.path.strip("/").split("/"):
            case ["ping"]:
                return JSONResponse({"status": "Healthy"})
            case ["wfpredict", name]:
                if name not in self._graphs:
                    return _refusal(404, "WorkflowNotFoundException", f"Workflow not found: {name}")
                return _response(await self._run_graph(name, await _read(http)))
            case ["predictions", name] | ["predictions", name, "1.0"]:
                query = []
            case ["models", name, "invoke"]:
                query = [
                    Part(key, value.encode(), False)
                    for key, value in http.query_params.multi_items()
                ]
            case _:
                return _refusal(
                    404, "ResourceNotFoundException", "Requested resource is not found."
                )
        if name not in self._replicas:
            return _refusal(404, "ModelNotFoundException", f"Model not found: {name}")
        request = await _read(http)
        pieces = self._replicas[name].pieces.remote(replace(request, parts=query + request.parts))
        first: Reply = await anext(pieces)
        if MORE not in first.headers:
            return _response(first)

        async def bodies() -> AsyncIterator[bytes]:
            yield first.body
            async for piece in pieces:
                yield piece.body

        return StreamingResponse(bodies(), headers=first.headers, media_type=first.content_type)

    async def _run_graph(self, name: str, request: Request) -> Reply:
        """As TorchServe does: statuses are ignored, and a node's parents come under their names."""
        graph = self._graphs[name]
        outputs: dict[str, asyncio.Task[bytes]] = {}

        async def run(node: str) -> bytes:
            parents = [parent for parent, children in graph.items() if node in children]
            parts = [Part(p if len(parents) > 1 else "body", await outputs[p]) for p in parents]
            headers = {k: v for k, v in request.headers.items() if k != "content-type"}
            given = replace(request, parts=parts, headers=headers) if parents else request
            reply: Reply = await anext(self._replicas[f"{name}__{node}"].pieces.remote(given))
            return reply.body

        for node in graph:
            outputs[node] = asyncio.create_task(run(node))
        await asyncio.gather(*outputs.values())
        leaves = {node: outputs[node].result() for node, children in graph.items() if not children}
        if len(leaves) == 1:
            return Reply(next(iter(leaves.values())))
        return Reply(b"{%s}" % b",".join(b'"%s":%s' % (n.encode(), b) for n, b in leaves.items()))


async def _read(http: HttpRequest) -> Request:
    async def bounded() -> Any:
        size = 0
        async for piece in http.stream():
            size += len(piece)
            _LIMITS.check_bytes("request_bytes", size, "the request", "send it in parts")
            yield piece

    parts = []
    if http.headers.get("content-type", "").startswith("multipart/form-data"):
        most = _LIMITS.request_bytes
        parser = MultiPartParser(http.headers, bounded(), max_files=most, max_part_size=most)
        parser.spool_max_size = most + 1  # above this, a part would go to the disk
        try:
            form = await parser.parse()
        except (MultiPartException, ValueError) as error:
            raise InputError("bad_request", f"the multipart body is malformed ({error})") from None
        for name, value in form.multi_items():
            is_file = isinstance(value, UploadFile)
            content = await value.read() if isinstance(value, UploadFile) else value.encode()
            parts.append(Part(name, content, is_file))
    else:
        parts.append(Part("body", b"".join([piece async for piece in bounded()])))
    headers = {name: value for name, value in http.headers.items() if name != "authorization"}
    return Request(parts=parts, headers=headers, id=headers["x-request-id"])  # set by the proxy


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, reply.headers, reply.content_type)


def _refusal(status: int, kind: str, message: str) -> Response:
    """In TorchServe's words, so that a client needs to know only one engine."""
    return JSONResponse({"code": status, "type": kind, "message": message}, status)
