"""Calling code written for TorchServe, such as a stock handler, with no TorchServe running."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ts
import yaml
from ts.context import Context, RequestProcessor
from ts.metrics.metric_cache_yaml_impl import MetricsCacheYamlImpl
from ts.model_loader import TsModelLoader

from ...wire.results import to_json
from ..pipeline.failures import as_notice, log_failure
from ..pipeline.messages import JSON, Reply, Request, split_name


def _metrics() -> Any:
    return MetricsCacheYamlImpl(str(Path(ts.__path__[0], "configs", "metrics.yaml")))


def _manifest(folder: Path) -> Any:
    return json.loads((folder / "MAR-INF" / "MANIFEST.json").read_text())


def make_context(name: str, folder: Path, gpu: int | None) -> Any:
    """The context that TorchServe gives to the handler of the archive unpacked in `folder`."""
    manifest = _manifest(folder)
    settings = yaml.safe_load((folder / manifest["model"]["configFile"]).read_text())
    batch = settings["batchSize"]
    return Context(
        name, str(folder), manifest, batch, gpu, ts.__version__, True, _metrics(), settings
    )


class StockHandler:
    """`entry` is a handler as a manifest names one, or `file.py:function`."""

    def __init__(self, name: str, folder: Path, entry: str | None = None) -> None:
        entry = entry or _manifest(folder)["model"]["handler"]
        self._name = name
        self._service = TsModelLoader().load(
            name, str(folder), entry, None, 1, None, True, _metrics()
        )

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Request) -> Reply:
        context = self._service.context
        context.request_ids = context.metrics.request_ids = {0: request.id}
        context.request_processor = [RequestProcessor(dict(request.headers))]
        row: dict[str, Any] = {part.name: bytearray(part.value) for part in request.parts}
        try:
            if "body" in row and request.headers.get("content-type", "").startswith(JSON):
                row["body"] = json.loads(row["body"])
            [answer] = self._service._entry_point([row], context)
            answer = answer.encode() if isinstance(answer, str) else answer
            body = bytes(answer) if isinstance(answer, bytes | bytearray) else to_json(answer)
        except Exception as error:
            notice = as_notice(error, request, split_name(self._name)[1])
            log_failure(self._name, request, notice)
            return Reply.failure(notice)
        status = context.get_response_status(0)[0] or 200
        return Reply(body, status, context.get_response_content_type(0) or JSON)
