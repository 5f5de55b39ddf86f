"""Calling code written for TorchServe, such as a stock handler, with no TorchServe running."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ts
import yaml
from ts.context import Context, RequestProcessor
from ts.metrics.metric_cache_yaml_impl import MetricsCacheYamlImpl
from ts.model_loader import TsModelLoader

from ...common.yaml_files import BoundedLoader
from ...media.body import Buffer
from ...wire.results import to_json
from ..pipeline.failures import failure_reply
from ..pipeline.messages import JSON, Reply, Request
from .adapter import PartedRow


def _metrics() -> Any:
    return MetricsCacheYamlImpl(str(Path(ts.__path__[0], "configs", "metrics.yaml")))


def _manifest(folder: Path) -> Any:
    return json.loads((folder / "MAR-INF" / "MANIFEST.json").read_text())


def make_context(name: str, folder: Path, gpu: int | None) -> Any:
    """The context that TorchServe gives to the handler of the archive unpacked in `folder`."""
    manifest = _manifest(folder)
    settings = yaml.load((folder / manifest["model"]["configFile"]).read_bytes(), BoundedLoader)
    batch = settings["batchSize"]
    return Context(
        name, str(folder), manifest, batch, gpu, ts.__version__, True, _metrics(), settings
    )


class StockHandler:
    """A handler that knows nothing of Framelane, such as TorchServe's own image_classifier.

    `entry` is a handler as a manifest names one, or `file.py:function`.

    Attributes:
        handler: The loaded object, or None if the entry is a function.
    """

    def __init__(self, name: str, folder: Path, entry: str | None = None) -> None:
        entry = entry or _manifest(folder)["model"]["handler"]
        self._service = TsModelLoader().load(
            name, str(folder), entry, None, 1, None, True, _metrics()
        )
        self.handler = getattr(self._service._entry_point, "__self__", None)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        service = self._service
        return [call_handle(service._entry_point, service.context, each) for each in requests]


def call_handle(handle: Callable[[list[Any], Any], Any], context: Any, request: Request) -> Reply:
    """Give one request to a TorchServe entry point, as a batch of one."""
    context.request_ids = context.metrics.request_ids = {0: request.id}
    context.request_processor = [RequestProcessor(dict(request.headers))]
    row: dict[str, Any] = {
        part.name: bytearray(part.value) if isinstance(part.value, Buffer) else part.value
        for part in request.parts
    }
    try:
        if "body" in row and request.headers.get("content-type", "").startswith(JSON):
            row["body"] = json.loads(row["body"])
        [answer] = handle([PartedRow(row, request.parts)], context)
        answer = answer.encode() if isinstance(answer, str) else answer
        body = bytes(answer) if isinstance(answer, bytes | bytearray) else to_json(answer)
    except Exception as error:
        return failure_reply(error, context.model_name, request)
    status = context.get_response_status(0)[0] or 200
    sent = {k: v for k, v in context.get_response_headers(0).items() if k != "content-type"}
    return Reply(body, status, context.get_response_content_type(0) or JSON, sent)
