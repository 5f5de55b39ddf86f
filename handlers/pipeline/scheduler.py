"""Requests in, replies out. Every engine calls this, and it knows of none."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import replace

import torch

from ...wire.results import IDENTITY_HEADER
from ..model.hooks import Model
from .failures import log_failure
from .job import Job
from .messages import Reply, Request, split_name
from .metrics import Usage
from .runner import Runner
from .slices import SLICE

# How long `close` waits for a run of the model, which cannot be interrupted.
_CLOSING_SECONDS = 10


class Pipeline:
    """One model, and the requests that share it.

    Requests take turns in short slices, each with its own deadline, and their inputs share the
    model's runs. Only one thread works at a time, so the model's hooks never run at once.

    Args:
        name: What the model is served as.
        model: The loaded model.
        threads: How many threads a request's decoder may use.
        reply_bytes: The largest reply that the engine can carry.

    Attributes:
        on_usage: If set, it is told what the work has cost each time that requests are answered.
    """

    def __init__(self, name: str, model: Model, *, threads: int, reply_bytes: int) -> None:
        self.name, self.model = name, model
        self.usage = Usage()
        self.on_usage: Callable[[Usage, Sequence[Reply]], None] | None = None
        self._threads, self._reply_bytes = threads, reply_bytes
        self._runner = Runner(model, self.usage)
        self._arrivals: deque[Job] = deque()
        self._open: list[Job] = []
        self._turns: deque[Job] = deque()
        self._working = threading.Lock()
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_closed = False

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """One reply for each request, once all are ready. No request's failure touches another."""
        self.usage.reset()
        futures = [self.admit(request, hurried=False).future for request in requests]
        for future in futures:
            while not future.done():
                self.work([future])
        return [future.result() for future in futures]

    def submit(self, request: Request) -> Future[Reply]:
        """Take a request, from any thread. The pipeline's own thread answers it."""
        job = self.admit(request)
        self.carry_on()
        return job.future

    def admit(self, request: Request, hurried: bool = True) -> Job:
        """Take a request that the caller will see through, with `work` or `carry_on`.

        The last inputs of a `hurried` request do not wait for other requests to fill their chunk.
        """
        if send := request.send:
            request = replace(request, send=lambda piece: send(self._signed(piece)))
        job = Job(self.name, request, self.model, self._threads, self._reply_bytes, hurried)
        self._arrivals.append(job)
        return job

    def work(self, awaited: Iterable[Future[Reply]]) -> None:
        """Give one request its turn here. If another thread is at work, await a reply briefly."""
        if not self._working.acquire(blocking=False):
            wait([each for each in awaited if not each.done()], SLICE / 2, FIRST_COMPLETED)
            return
        try:
            self._step()
        finally:
            self._working.release()

    def carry_on(self) -> None:
        """Leave the requests that are still open to the pipeline's own thread."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="framelane", daemon=True)
            self._thread.start()
        self._wanted.set()

    def close(self) -> None:
        """Cancel the open requests and end the pipeline's own thread, which holds the model."""
        self._is_closed = True
        for job in [*self._arrivals.copy(), *self._open]:
            job.cancel()
        self._wanted.set()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join(_CLOSING_SECONDS)

    @property
    def open_requests(self) -> list[Request]:
        return [job.request for job in list(self._open)]

    def _signed(self, reply: Reply) -> Reply:
        """The reply with the model's identity. That of one node is not its workflow's."""
        if split_name(self.name)[1]:
            return reply
        own = {IDENTITY_HEADER: self.model.framelane_identity}
        return replace(reply, headers={**reply.headers, **own})

    def _serve(self) -> None:
        if self.model.device.type == "cuda":
            torch.cuda.set_device(self.model.device)  # each thread has its own
        while self._wanted.wait():
            self._wanted.clear()
            with self._working:
                while self._arrivals or self._open:
                    self._step()
            if self._is_closed:
                return

    def _step(self) -> None:
        fresh = [self._arrivals.popleft() for _ in range(len(self._arrivals))]
        self._open += fresh
        self._turns.extendleft(reversed(fresh))  # most are short
        try:
            if self._turns:
                self._take_turn(self._turns.popleft())
            if self._should_flush():
                self._runner.flush()
        except Exception as error:  # no request's doing, so it must not leave them hanging
            for job in self._open:
                job.fail(error)
        self._hand_back([job for job in self._open if job.is_over])

    def _take_turn(self, job: Job) -> None:
        """A turn lasts for one slice, or until the model has run once."""
        until = time.perf_counter() + SLICE
        while True:
            began = time.perf_counter()
            item = job.advance()
            self.usage.decode_seconds += time.perf_counter() - began
            ran = item is not None and self._runner.add(job, item)
            if job.is_spent:
                return
            if item is None or ((ran or time.perf_counter() > until) and not item.is_last):
                self._turns.append(job)
                return

    def _should_flush(self) -> bool:
        """A chunk that is not full is run when waiting for more inputs would hold someone up."""
        if all(job.awaits_results for job in self._turns):
            return True
        held_up = any(job.hurried and job.awaits_results and not job.is_over for job in self._open)
        return held_up and self._turns[0].has_begun

    def _hand_back(self, jobs: list[Job]) -> None:
        replies = [self._signed(job.finish()) for job in jobs]
        self.usage.frames += sum(job.frames for job in jobs)
        if jobs and self.on_usage:
            usage = replace(self.usage)
            self.usage.reset()
            with suppress(Exception):  # a counter is not worth a reply
                self.on_usage(usage, replies)
        for job, reply in zip(jobs, replies, strict=True):
            if reply.error:
                log_failure(self.name, job.request, reply.error)
            if job in self._turns:
                self._turns.remove(job)
            self._open.remove(job)
            with suppress(InvalidStateError):  # whoever waited has cancelled the future
                job.future.set_result(reply)
