"""A worker's side of handing long requests over to the gateway. wire/handover.py explains it."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...wire import handover
from ..pipeline.job import Job
from ..pipeline.messages import Reply, Request
from ..pipeline.scheduler import Pipeline

# A request that is answered sooner than this goes back through TorchServe.
_CLAIM_SECONDS = 0.015
# So do single frames, which keep each other waiting in a batch, until this time. A claim costs
# a tenth of what a small model's run does.
_FRAMES_SECONDS = 0.4
_POLL_SECONDS = 0.005
# With this many requests open, or this many bytes, a worker takes no more until some are done.
_MOST_OPEN, _MOST_BYTES = 8, 2**30
_PLACEHOLDER = Reply(b"", 202, headers={handover.PLACEHOLDER_HEADER: "1"})

_closing: list[socket.socket] = []
_closing_lock = threading.Lock()


class GatewayLink:
    """One request's connection to the gateway. It is opened only when it is first needed."""

    def __init__(self, path: str, ticket: str, request_id: str) -> None:
        self._path, self._ticket, self._request_id = path, ticket, request_id
        self._socket: socket.socket | None = None
        self._lock = threading.RLock()
        self._polled = time.monotonic()
        self._is_over = self.asked_aside = self.is_claimed = False

    @classmethod
    def of(cls, request: Request) -> GatewayLink | None:
        """None for a request that did not come through the gateway."""
        path = os.environ.get(handover.SOCKET_VARIABLE)
        ticket = request.headers.get(handover.TICKET_HEADER)
        return cls(path, ticket, request.id) if path and ticket else None

    def claim(self, seconds: float | None) -> None:
        """From now on the reply goes this way. `seconds` is the request's deadline."""
        if not self.is_claimed:
            self.is_claimed = True
            self._open({"worker": os.getpid(), "seconds": seconds})

    def carry(self, future: Future[Reply], seconds: float | None) -> None:
        """Claim the request, and send its reply once that is ready."""
        self.claim(seconds)
        future.add_done_callback(lambda done: self.send(done.result(), last=True))

    def watch(self) -> bool:
        """Like `is_gone`, for a workflow's node, whose reply must go back through TorchServe."""
        if self._socket is None and time.monotonic() - self._polled > _CLAIM_SECONDS:
            self._open({})
        return self.is_gone()

    def is_gone(self) -> bool:
        """Whether the caller has left. This also reads whether the gateway asks for room."""
        if (opened := self._socket) and time.monotonic() - self._polled > _POLL_SECONDS:
            self._polled = time.monotonic()
            try:
                said = opened.recv(64, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return self._is_over
            except OSError:
                said = b""
            self.asked_aside |= handover.STEP_ASIDE in said
            self._is_over |= not said
        return self._is_over

    def send(self, reply: Reply, last: bool) -> None:
        fields = {"status": reply.status, "type": reply.content_type, "last": last}
        headers = {**reply.headers, "x-request-id": self._request_id}  # as TorchServe would add
        self._write(fields | {"headers": headers}, reply.body)
        if last:
            with self._lock:
                self._is_over, finished, self._socket = True, self._socket, None
            if finished:
                _close_after_gateway(finished)

    def step_aside(self) -> None:
        self._write({"aside": True})

    def close(self) -> None:
        with self._lock:
            self._is_over = True
            if self._socket:
                self._socket.close()

    def _open(self, fields: Mapping[str, Any]) -> None:
        with self._lock:
            if self._socket is None and not self._is_over:
                opened = socket.socket(socket.AF_UNIX)
                self._is_over = opened.connect_ex(self._path) != 0
                self._socket = opened
                self._write({"ticket": self._ticket, **fields})

    def _write(self, fields: Mapping[str, Any], body: bytes = b"") -> None:
        with self._lock:
            if self._socket and not self._is_over:
                try:
                    self._socket.sendall(handover.message_head(fields, len(body)))
                    self._socket.sendall(body)
                except OSError:
                    self._is_over = True


def _close_after_gateway(finished: socket.socket) -> None:
    """Keep a socket until the gateway has closed its end, and close those for which it has.

    The gateway may be asking for room just then. On a closed socket that would reset the
    connection, and the reply would be lost with it.
    """
    with _closing_lock:
        for each in list(_closing):
            try:
                while each.recv(64, socket.MSG_DONTWAIT):
                    pass
            except BlockingIOError:
                continue
            except OSError:
                pass
            each.close()
            _closing.remove(each)
        _closing.append(finished)


def answer_in_turns(pipeline: Pipeline, requests: Sequence[Request]) -> list[Reply]:
    """Work on one TorchServe batch until it is done, or until other requests need this worker.

    A request that is claimed gets a placeholder here, and its reply goes straight to the gateway.
    """
    seconds = pipeline.model.config.limits.seconds
    links: dict[Job, GatewayLink | None] = {}
    for request in requests:
        link = GatewayLink.of(request)
        links[pipeline.admit(_through_link(request, link, seconds) if link else request)] = link
    routed: dict[Job, GatewayLink] = {}
    began = time.monotonic()
    while True:
        pipeline.work(job.future for job in links)
        waiting = {job for job in links if not job.future.done()}
        patience = _CLAIM_SECONDS if any(job.may_be_long for job in waiting) else _FRAMES_SECONDS
        is_long = bool(waiting) and time.monotonic() - began > patience
        for job, link in links.items():
            if link and job not in routed and (is_long or link.is_claimed):
                routed[job] = link
                link.carry(job.future, seconds)
        if not waiting:
            break
        if waiting <= routed.keys() and _should_step_aside(pipeline, routed.values()):
            for link in routed.values():
                link.step_aside()
            break
    if pipeline.open_requests:
        pipeline.carry_on()
    return [_PLACEHOLDER if job in routed else job.future.result() for job in links]


def _through_link(request: Request, link: GatewayLink, seconds: float | None) -> Request:
    def send(piece: Reply) -> None:
        link.claim(seconds)
        link.send(piece, last=False)

    return replace(request, send=send, gone=link.is_gone)


def _should_step_aside(pipeline: Pipeline, links: Iterable[GatewayLink]) -> bool:
    if not any(not link.is_gone() and link.asked_aside for link in links):
        return False
    held, size = pipeline.open_requests, 0
    for request in held:
        with suppress(TypeError):  # JSON that TorchServe has parsed has no size in bytes
            size += sum(len(part.value) for part in request.parts)
    return len(held) < _MOST_OPEN and size < _MOST_BYTES
