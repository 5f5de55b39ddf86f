"""The TorchServe handler: a thin adapter over the pipeline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from ts.metrics.dimension import Dimension
from ts.metrics.metric_type_enum import MetricTypes
from ts.torch_handler.base_handler import BaseHandler

from .metrics import counters
from .model import Model
from .pipeline import Pipeline
from .request import Reply, Request
from .rows import Row, keep_every_part, serve_rows
from .settings import ServerSettings


class Handler(Model, BaseHandler):  # type: ignore[misc]
    """Subclass this to override `preprocess`, `inference` or `postprocess`."""

    def initialize(self, context: Any) -> None:
        keep_every_part()
        self._settings = settings = ServerSettings.find()
        gpu = context.system_properties.get("gpu_id")
        device = torch.device("cpu")
        if gpu is not None and torch.cuda.is_available():
            device = torch.device("cuda", gpu)
            torch.cuda.set_device(device)
        threads = settings.threads(torch.cuda.device_count())
        self.load(Path(context.system_properties["model_dir"]), threads=threads, device=device)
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
