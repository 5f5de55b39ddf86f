"""The TorchServe handler: a thin adapter over the pipeline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from ts.metrics.dimension import Dimension
from ts.metrics.metric_type_enum import MetricTypes
from ts.torch_handler.base_handler import BaseHandler

from ..model.hooks import Model
from ..pipeline.messages import Reply, Request
from ..pipeline.metrics import counters
from ..pipeline.scheduler import Pipeline
from .adapter import Row, keep_every_part, serve_rows
from .server_settings import ServerSettings
from .standalone import make_context

# The property in which an engine other than TorchServe gives the number of threads.
_GIVEN = "framelane_threads"


class Handler(Model, BaseHandler):  # type: ignore[misc]
    """Subclass this to override `preprocess`, `inference` or `postprocess`."""

    def initialize(self, context: Any) -> None:
        """Load the archive. An override calls this first. It runs on every engine.

        Args:
            context: TorchServe's context, or one like it where there is no TorchServe.
        """
        properties = context.system_properties
        if _GIVEN not in properties:
            keep_every_part()
        self._settings = settings = ServerSettings.find()
        gpu, device = properties.get("gpu_id"), torch.device("cpu")
        if gpu is not None and torch.cuda.is_available():
            device = torch.device("cuda", gpu)
            torch.cuda.set_device(device)
        threads = properties.get(_GIVEN) or settings.threads(torch.cuda.device_count())
        self.context = context
        self.load(Path(properties["model_dir"]), threads=threads, device=device)
        name = context.model_name
        self._pipeline = Pipeline(name, self, threads=threads, reply_bytes=settings.reply_bytes)
        self.initialized = True

    def handle(self, data: list[Row], context: Any) -> list[bytes]:
        self.context = context
        return serve_rows(data, context, self._answer)

    def _answer(self, requests: list[Request]) -> list[Reply]:
        replies = self._pipeline.answer(requests)
        if self._settings.prometheus:
            for name, value, labels in counters(self._pipeline.usage, replies):
                dimensions = [Dimension(*pair) for pair in labels.items()]
                self.context.metrics.add_metric(
                    name, value, "count", None, dimensions, MetricTypes.COUNTER
                )
        return replies


def initialize_here(
    handler: Handler, name: str, folder: Path, threads: int, device: torch.device
) -> None:
    """Start a custom handler as TorchServe would, so that its own `initialize` runs."""
    context = make_context(name, folder, None if device.type == "cpu" else device.index or 0)
    context.system_properties[_GIVEN] = threads
    handler.initialize(context)
