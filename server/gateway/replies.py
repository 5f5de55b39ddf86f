"""What only the gateway can add to a reply: which archive is live, and a workflow's status."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from ...web.answers import Answer
from ...wire import Notice
from ...wire.errors import STATUS
from ...wire.results import IDENTITY_HEADER, to_json
from ..store.catalogue import Loaded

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


def error_in(answer: Answer) -> Notice | None:
    """The error of a Framelane model or node, if that is what the reply is."""
    if answer.body.startswith(b'{"error"') and len(answer.body) < _LONGEST_ERROR:
        with suppress(LookupError, TypeError, AttributeError):
            return Notice.from_dict(_object(answer.body)["error"])
    return None


def _object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
