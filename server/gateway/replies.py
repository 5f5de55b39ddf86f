"""What only the gateway can add to a reply: which archive is live, and a workflow's status."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from ...web.answers import Answer
from ...wire import Notice
from ...wire.errors import STATUS
from ...wire.options import query_pairs
from ...wire.results import IDENTITY_HEADER, to_json
from .calls import Call

_DESCRIPTION = re.compile(rb'\{"model":"[^"]*","task":')
_LONGEST_ERROR = 2**16


async def amend(answer: Answer, call: Call) -> None:
    if not call.target:
        return
    build = call.target.build
    answer.headers["framelane-build"] = build.digest
    answer.headers[IDENTITY_HEADER.lower()] = build.identity
    if build.is_stock or answer.status != 200:
        return
    describes = "describe" in call.options and "describe" in dict(query_pairs(call.options))
    if build.is_workflow and (error := _error_in(answer)) and error.node:
        # A workflow's stand-in is NAME__next1, so its nodes think that they are next1__NODE.
        node = error.node.removeprefix(f"{call.target.place.removeprefix(f'{build.name}__')}__")
        answer.status = STATUS.get(error.code, 500)
        answer.body = to_json({"error": error.to_dict() | {"node": node}})
    elif describes or _DESCRIPTION.match(answer.body):
        with suppress(ValueError, TypeError):
            if "input" in (facts := json.loads(await answer.gather())):
                own = {"identity": build.identity, "build": build.digest, "packed": build.packed}
                answer.body = to_json(facts | own)


def is_logged_by_worker(answer: Answer, call: Call) -> bool:
    """Whether a failure is a model's own, which its worker logs under the reply's id."""
    is_model = call.target and not call.target.build.is_workflow and not call.target.build.is_stock
    return bool(is_model and answer.status >= 400 and _error_in(answer))


def _error_in(answer: Answer) -> Notice | None:
    """The error of a Framelane model or node, if that is what the reply is."""
    if answer.body.startswith(b'{"error"') and len(answer.body) < _LONGEST_ERROR:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return Notice.from_dict(json.loads(answer.body)["error"])
    return None
