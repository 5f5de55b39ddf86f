"""What the gateway adds to a reply. It is done here so that archives of any age get it."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from ....wire import Notice, codec
from ....wire.errors import STATUS
from ....wire.results import IDENTITY_HEADER, to_json
from ..catalogue import Loaded
from .calls import Answer

_DESCRIPTION = re.compile(rb'\{"model":"[^"]*","task":')
_LONGEST_ERROR = 2**16


async def amend(answer: Answer, target: Loaded, warnings: list[Notice], describes: bool) -> None:
    """Add the build and the gateway's `warnings`. `describes` is whether the options asked that."""
    build = target.build
    answer.headers["framelane-build"] = build.digest
    answer.headers[IDENTITY_HEADER.lower()] = build.identity
    if warnings:
        said = " / ".join(warning.message for warning in warnings)
        answer.headers["framelane-warning"] = said.encode("ascii", "backslashreplace").decode()
    if build.is_stock or answer.status != 200:
        return
    if build.is_workflow and (error := error_in(answer)) and error.node:
        # A workflow's stand-in is NAME__next1, so its nodes think that they are next1__NODE.
        node = error.node.removeprefix(f"{target.place.removeprefix(f'{build.name}__')}__")
        answer.status = STATUS.get(error.code, 500)
        answer.body = to_json({"error": error.to_dict() | {"node": node}})
    elif describes or _DESCRIPTION.match(answer.body):
        facts = _object(await answer.gather())
        if "input" in facts:
            own = {"identity": build.identity, "build": build.digest, "packed": build.packed}
            answer.body = to_json(facts | own)
    elif warnings:
        await _warn(answer, [warning.to_dict() for warning in warnings])


def error_in(answer: Answer) -> Notice | None:
    """The error of a Framelane model or node, if that is what the reply is."""
    if answer.body.startswith(b'{"error"') and len(answer.body) < _LONGEST_ERROR:
        with suppress(LookupError, TypeError, AttributeError):
            return Notice.from_dict(_object(answer.body)["error"])
    return None


async def _warn(answer: Answer, warnings: list[dict[str, str]]) -> None:
    if "framelane-source" in answer.headers:
        answer.headers.pop("content-length", None)
        answer.body, answer.rest = b"", _lines_with(warnings, answer.body, answer.rest)
        return
    body = await answer.gather()
    is_binary = codec.is_safetensors(body)
    fields = codec.loads(body) if is_binary else _object(body)
    if isinstance(fields.get("warnings"), list):
        fields["warnings"] += warnings
        answer.body = codec.dumps(fields) if is_binary else to_json(fields)


async def _lines_with(
    warnings: list[dict[str, str]], start: bytes, rest: AsyncIterator[bytes] | None
) -> AsyncIterator[bytes]:
    """A streamed reply whose last line holds `warnings` too. Results pass on as they come."""
    held = b""
    piece: bytes | None = start
    while piece is not None:
        data = held + piece
        begin = data.rfind(b"\n", 0, len(data) - 1) + 1
        is_result = data.endswith(b"\n") and "index" in _object(data[begin:])
        ready, held = (data, b"") if is_result else (data[:begin], data[begin:])
        yield ready
        piece = await anext(rest, None) if rest else None
    last = _object(held)
    yield to_json(last | {"warnings": [*last.get("warnings", ()), *warnings]}) + b"\n"


def _object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
