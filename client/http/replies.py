"""From the bytes of a reply to records, or to the error that it holds."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...wire import InputError, Notice, Prediction, codec
from ...wire.errors import STATUS, brief
from .errors import ServerError


def parse_reply(
    content: bytes, content_type: str, *, model: str = "", source: str | None = None
) -> Prediction:
    """Raises InputError or ServerError for an error body.

    JSON Lines hold only results, so `model` and `source` (the header Framelane-Source) fill in.
    """
    fields = parse_fields(content, content_type)
    with _or_foreign(content):
        if "source" not in fields:
            unknown = {"kind": "unknown", "frames": len(fields["results"])}
            fields |= {"model": model, "source": json.loads(source) if source else unknown}
        return Prediction.from_dict(fields)


def parse_fields(content: bytes, content_type: str) -> dict[str, Any]:
    # A workflow's reply does not keep its last node's content type, so the bytes decide too.
    if content_type.startswith(codec.CONTENT_TYPE) or codec.is_safetensors(content):
        fields = codec.loads(content)
    else:
        with _or_foreign(content):
            fields = _from_json(content)
    if fields.get("error"):
        with _or_foreign(content):
            notice = Notice.from_dict(fields["error"])
        kind = InputError if STATUS.get(notice.code, 500) < 500 else ServerError
        raise kind.from_notice(notice)
    return fields


def foreign(content: bytes) -> ServerError:
    message = f"the reply {brief(content, 80)} is not Framelane's"
    return ServerError(
        "bad_url", f"{message}; check the URL, and that framelane pack made the model"
    )


@contextmanager
def _or_foreign(content: bytes) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise foreign(content) from None


def _from_json(content: bytes) -> dict[str, Any]:
    try:
        lines: list[Mapping[str, Any]] = [json.loads(content)]
    except ValueError:
        lines = [json.loads(line) for line in content.splitlines() if line.strip()]
    if "model" in lines[0] and "index" not in lines[0]:
        return dict(lines[0])
    fields: dict[str, Any] = {"results": [], "warnings": []}
    for line in lines:
        if "index" in line:
            fields["results"].append(line)
        elif line.keys() & {"warnings", "summary", "error"}:
            fields |= line
        else:
            raise ValueError("neither a result nor a notice")
    return fields
