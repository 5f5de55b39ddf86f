"""One request and its reply, on any port: the checks that come first, sending, and the log."""

from __future__ import annotations

import json
import traceback
import uuid
from contextlib import suppress

from starlette.types import Receive, Scope, Send

from ..common.console import note
from ..wire import InputError, Notice
from .access import Access, preflight
from .answers import Answer, CallerLeft, Refusal

# These speak of one connection, so they are not passed on in either direction.
HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect")
)


class Exchange:
    """A request's head, and the way to answer it. `headers` has lower-case names.

    With `has_plain_errors`, every failure is sent as {"error": "its kind: its message"}.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self._send = scope, receive, send
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode("latin-1")
        self.query: str = scope["query_string"].decode("latin-1")
        self.segments: list[str] = scope["path"].strip("/").split("/")
        self.headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]}
        self.id = str(uuid.uuid4())
        self.added_headers: dict[str, str] = {}
        self.has_begun = self.has_plain_errors = False

    async def send(self, answer: Answer, *, is_logged: bool = False) -> None:
        """Send the reply, and log a failure, unless `is_logged` says that a worker has done so."""
        headers = {k: v for k, v in answer.headers.items() if k not in HOP_BY_HOP}
        headers |= self.added_headers
        self.id = headers.setdefault("x-request-id", self.id)
        if answer.file:
            from starlette.responses import FileResponse  # it is slow to import

            self.has_begun = True
            await FileResponse(answer.file, headers=headers)(self.scope, self.receive, self._send)
            return
        if answer.status >= 400:
            if "expect" in self.headers or answer.status == 408:
                headers["connection"] = "close"  # the body that was announced may never come
            if not is_logged:
                self.log(f"{answer.status} {_cause(answer.body)[:600]}")
            if self.has_plain_errors:
                answer = Answer.of_json({"error": _cause(answer.body)}, answer.status)
                headers |= answer.headers
        if answer.rest is None:
            headers["content-length"] = str(len(answer.body))
        raw = [
            (name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()
        ]
        self.has_begun = True
        await self._send({"type": "http.response.start", "status": answer.status, "headers": raw})
        if answer.rest is not None:
            await self._send({"type": "http.response.body", "body": answer.body, "more_body": True})
            async for piece in answer.rest:
                await self._send({"type": "http.response.body", "body": piece, "more_body": True})
        await self._send(
            {"type": "http.response.body", "body": b"" if answer.rest else answer.body}
        )

    def log(self, outcome: str) -> None:
        """The query string is left out, since it may hold a secret."""
        sender = (self.scope.get("client") or ["-"])[0]
        with suppress(OSError):  # a log that cannot be written must not cost the reply
            note(f"request {self.id} from {sender} to {self.path[:200]} failed: {outcome}")


class Port:
    """An ASGI application that checks a request's host and origin, and replies to each failure."""

    def __init__(self, access: Access) -> None:
        self.access = access

    async def answer(self, exchange: Exchange) -> None:
        raise NotImplementedError

    def check(self, exchange: Exchange) -> None:
        self.access.check_host(exchange.headers)
        exchange.added_headers = self.access.check_origin(exchange.headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            self.check(exchange)
            if allowed := preflight(exchange.method, exchange.headers):
                await exchange.send(allowed)
            else:
                await self.answer(exchange)
            return
        except CallerLeft:
            exchange.log("the caller left")
            return
        except Refusal as refusal:
            failure = refusal.answer
        except InputError as error:
            failure = Answer.of_error(error.notice)
        except Exception as error:
            for line in traceback.format_exc().splitlines():
                note(line)
            cause = f"{type(error).__name__} (the log has more, above request {exchange.id})"
            failure = Answer.of_error(Notice("internal", cause))
        if exchange.has_begun:
            # Returning with the reply unfinished closes the connection, so the caller can tell.
            exchange.log(f"its reply broke off: {_cause(failure.body)[:600]}")
        else:
            await exchange.send(failure)


def _cause(body: bytes) -> str:
    try:
        fields = json.loads(body)
        error = fields.get("error") or fields
        node = f" in node {error['node']}" if "node" in error else ""
        said = f"{error.get('type') or error['code']}{node}: {error['message']}"
    except (ValueError, LookupError, TypeError, AttributeError):
        said = body[:200].decode(errors="replace")
    return " ".join(said.split())
