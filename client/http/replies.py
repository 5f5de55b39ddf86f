"""From the bytes of a reply to records, or to the error that it holds."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...wire import InputError, Notice, Prediction, codec
from ...wire.errors import STATUS, brief
from .errors import ServerError

_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def parse_reply(
    content: bytes, content_type: str, *, model: str = "", source: str | None = None
) -> Prediction:
    """Raises InputError or ServerError for an error body.

    JSON Lines hold only results, so `model` and `source` (the header Framelane-Source) fill in.
    """
    fields = parse_fields(content, content_type)
    try:
        if "source" not in fields:
            unknown = {"kind": "unknown", "frames": len(fields["results"])}
            fields |= {"model": model, "source": json.loads(source) if source else unknown}
        return Prediction.from_dict(fields)
    except _MALFORMED:
        raise foreign(content) from None


def parse_fields(content: bytes, content_type: str) -> dict[str, Any]:
    # A workflow's reply does not keep its last node's content type, so the bytes decide too.
    if content_type.startswith(codec.CONTENT_TYPE) or codec.is_safetensors(content):
        fields = codec.loads(content)
    else:
        try:
            fields = _from_json(content)
        except _MALFORMED:
            raise foreign(content) from None
    if fields.get("error"):
        try:
            notice = Notice.from_dict(fields["error"])
        except _MALFORMED:
            raise foreign(content) from None
        raise to_exception(notice)
    return fields


def to_exception(notice: Notice) -> InputError | ServerError:
    if STATUS.get(notice.code, 500) < 500:
        return InputError.from_notice(notice)
    return ServerError(notice.code, notice.message, notice.node)


def foreign(content: bytes) -> ServerError:
    message = f"the reply {brief(content, 80)} is not Framelane's"
    return ServerError(
        "bad_url", f"{message}; check the URL, and that framelane pack made the model"
    )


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
