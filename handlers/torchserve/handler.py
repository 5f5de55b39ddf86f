"""The TorchServe handler: a thin adapter over the pipeline."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from ts.metrics.dimension import Dimension
from ts.metrics.metric_type_enum import MetricTypes

from ..model.hooks import Model
from ..pipeline.messages import REPLY_BYTES, Reply, Request, split_name
from ..pipeline.metrics import Usage, counters
from ..pipeline.scheduler import Pipeline
from .adapter import Row, keep_every_part, serve_rows
from .base_handler import BaseHandler
from .claims import answer_in_turns
from .server_settings import ServerSettings
from .standalone import call_handle, make_context

# The property in which an engine other than TorchServe gives the number of threads.
_GIVEN = "framelane_threads"


class Handler(Model, BaseHandler):  # type: ignore[misc]
    """The class that serves a packed model. Subclass it to change how frames are answered.

    The hooks are `preprocess`, `inference`, `postprocess` and `stages`, and `initialize` for work
    at start-up. They run on every engine, and never two at once. Give your file to
    `framelane pack --handler`.
    """

    def initialize(self, context: Any) -> None:
        """Load the archive. An override calls this first. It runs on every engine.

        Args:
            context: TorchServe's context, or one like it where there is no TorchServe.
        """
        properties = context.system_properties
        if _GIVEN not in properties:
            keep_every_part()
        settings = ServerSettings.find()
        gpu, device = properties.get("gpu_id"), torch.device("cpu")
        if gpu is not None and torch.cuda.is_available():
            device = torch.device("cuda", gpu)
            torch.cuda.set_device(device)
        elif gpu is not None:
            message = (
                "This worker was given GPU %s, but torch %s cannot use it, so it runs on the CPU"
            )
            logging.getLogger(__name__).warning(message, gpu, torch.__version__)
        threads = properties.get(_GIVEN) or settings.threads(torch.cuda.device_count())
        self.context = context
        self.load(Path(properties["model_dir"]), threads=threads, device=device)
        name = context.model_name
        most = REPLY_BYTES if _GIVEN in properties else settings.reply_bytes
        self._pipeline = Pipeline(name, self, threads=threads, reply_bytes=most)
        self._pipeline.on_usage = self._count if settings.prometheus else None
        self.initialized = True

    def handle(self, data: list[Row], context: Any) -> list[bytes]:
        """Answer one batch of requests. This is TorchServe's entry point.

        Args:
            data: A row for each request, which holds its body or its parts.
            context: TorchServe's context for the batch.
        """
        self.context = context
        # A workflow needs a node's reply from TorchServe, and an override may want to change it.
        is_node = split_name(context.model_name)[1] is not None
        if is_node or type(self).handle is not Handler.handle:
            return serve_rows(data, context, self._pipeline.answer)
        return serve_rows(data, context, partial(answer_in_turns, self._pipeline))

    def _count(self, usage: Usage, replies: Sequence[Reply]) -> None:
        for name, value, labels in counters(usage, replies):
            dimensions = [Dimension(*pair) for pair in labels.items()]
            self.context.metrics.add_metric(
                name, value, "count", None, dimensions, MetricTypes.COUNTER
            )


def start_here(
    handler: Handler, name: str, folder: Path, threads: int, device: torch.device
) -> Pipeline:
    """Start a custom handler as TorchServe would, so that its own `initialize` and `handle` run."""
    context = make_context(name, folder, None if device.type == "cpu" else device.index or 0)
    context.system_properties[_GIVEN] = threads
    handler.initialize(context)
    if type(handler).handle is Handler.handle:
        return handler._pipeline
    return _ThroughHandle(handler, context)


class _ThroughHandle(Pipeline):
    """Stands in for the pipeline of a handler that overrides `handle`, and calls that instead."""

    def __init__(self, handler: Handler, context: Any) -> None:
        super().__init__(context.model_name, handler, threads=1, reply_bytes=REPLY_BYTES)
        self._call = partial(call_handle, handler.handle, context)
        self._caller = ThreadPoolExecutor(1)
        handler._pipeline.on_usage = lambda *used: self.on_usage and self.on_usage(*used)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return [self._call(request) for request in requests]

    def submit(self, request: Request) -> Future[Reply]:
        return self._caller.submit(self._call, request)
