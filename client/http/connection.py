"""One HTTP request to TorchServe, and what each way of failing means."""

from __future__ import annotations

import json
from contextlib import closing, suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from ...media.body import Body
from ...wire import InputError, Options, Prediction
from ...wire.errors import in_units
from ...wire.options import HEADER
from ...wire.results import IDENTITY_HEADER
from .addresses import basic_login, escape_login, redact, without_login
from .errors import Aborted, ServerError
from .replies import foreign, parse_fields, parse_reply
from .transport import Transport, new_request, tls_fault

# TorchServe refuses a request whose headers pass 8 KB together.
_LONGEST_HEADER = 6000
_PIECE_BYTES, _BINARY = 2**18, "application/octet-stream"
# The statuses with which the server says that a body is at fault.
_BAD_INPUT = {400: "bad_request", 415: "unsupported", 422: "damaged"}


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    workflow: bool = False

    @property
    def path(self) -> str:
        return f"/{'wfpredict' if self.workflow else 'predictions'}/{quote(self.name)}"


class Connection:
    """Kept-alive connections to one server, which several threads may use at once."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.timeout = timeout
        try:
            url = escape_login(url)
        except ValueError as error:
            raise ServerError("bad_url", str(error)) from None
        self.shown = redact(url)
        try:
            parts = urlsplit(url)
            self._url = str(httpx2.URL(without_login(parts)))
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            (parts.hostname or "").encode("idna")
        except (ValueError, httpx2.InvalidURL):
            usable = False
        if not usable:
            message = f"the URL is {self.shown}, but must look like http://127.0.0.1:8080"
            raise ServerError("bad_url", message)
        self._token = token.strip() if token else None
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise ServerError("bad_token", "the token holds odd characters; copy it again")
        bearer = {"Authorization": f"Bearer {self._token}"}
        self._login = bearer if self._token else basic_login(parts)
        try:
            self._transport = Transport(self._url)
        except InputError as error:
            raise ServerError("bad_url", error.message) from None

    def close(self) -> None:
        self._transport.close()

    def fork(self) -> Connection:
        """A connection to the same server that shares no socket with this, and can be aborted."""
        fork = copy(self)
        fork._transport = self._transport.fork()
        return fork

    def abort(self) -> None:
        """Make the requests of a fork raise `Aborted`: those under way, and all later ones."""
        self._transport.abort()

    @property
    def is_aborted(self) -> bool:
        return self._transport.is_aborted

    def predict(
        self, target: Target, body: Body, options: Options, timeout: float | None = None
    ) -> Prediction:
        reply = self._post(target, body, options, timeout or self.timeout)
        kind, source = reply.headers.get("Content-Type", ""), reply.headers.get("Framelane-Source")
        prediction = parse_reply(reply.content, kind, model=target.name, source=source)
        return replace(prediction, identity=reply.headers.get(IDENTITY_HEADER))

    def describe(self, target: Target) -> dict[str, Any]:
        # A workflow's nodes are not called for an empty body.
        reply = self._post(target, Body(b"describe"), Options(describe=True), self.timeout)
        fields = parse_fields(reply.content, reply.headers.get("Content-Type", ""))
        if "task" not in fields:
            raise foreign(reply.content)
        return fields

    def models(self) -> list[dict[str, Any]]:
        reply = self._send(new_request("GET", f"{self._url}/models", self._login), self.timeout)
        if reply.status_code not in (200, 404, 405):
            raise self._refusal(Target(""), reply, 0)
        with suppress(LookupError, TypeError, ValueError):
            models = json.loads(reply.content)["models"]
            if all("name" in model for model in models):
                return list(models)
        message = f"{self.shown} does not list its models; give the inference address of"
        raise ServerError("bad_url", f"{message} a `framelane serve` that runs without --direct")

    def _post(
        self, target: Target, body: Body, options: Options, timeout: float
    ) -> httpx2.Response:
        url, query = self._url + target.path, options.to_query()
        if len(query) <= _LONGEST_HEADER:
            headers = {"Content-Type": _BINARY, "Content-Length": str(body.size)}
            headers |= {HEADER: query} if query else {}
            pieces = (body.read(at, _PIECE_BYTES) for at in range(0, body.size, _PIECE_BYTES))
            request = new_request("POST", url, headers | self._login, pieces)
        else:
            files = {"data": ("data", body.cursor(), _BINARY)}
            request = new_request("POST", url, self._login, data={"options": query}, files=files)
        reply = self._send(request, timeout)
        if reply.status_code != 200:
            raise self._refusal(target, reply, int(request.headers["Content-Length"]))
        return reply

    def _send(self, request: httpx2.Request, timeout: float) -> httpx2.Response:
        if self.is_aborted:
            raise Aborted
        try:
            with closing(self._transport.send(request, timeout)) as reply:
                reply.read()
        except httpx2.RequestError as error:
            raise Aborted() if self.is_aborted else self._no_reply(error, timeout) from None
        return reply

    def _no_reply(self, error: httpx2.RequestError, timeout: float) -> ServerError:
        if isinstance(error, httpx2.ReadTimeout):
            message = f"{self.shown} did not answer within {timeout:g} s; raise the timeout"
            return ServerError("timeout", f"{message} or send less")
        if isinstance(error, httpx2.WriteTimeout):
            message = f"{self.shown} stopped taking the upload for {timeout:g} s"
            return ServerError("timeout", f"{message}; check the link, or raise the timeout")
        if isinstance(error, httpx2.ConnectError) and (fault := tls_fault(error)):
            reason = getattr(fault, "verify_message", "it does not speak TLS").rstrip(".")
            message = f"no connection to {self.shown} can be made ({reason})"
            return ServerError("bad_url", f"{message}; check the URL and its certificate")
        message = f"cannot reach a server at {self.shown}"
        return ServerError("unreachable", f"{message}; run framelane serve, or check the URL")

    def _refusal(self, target: Target, reply: httpx2.Response, size: int) -> Exception:
        """The error for a status. It goes by the status and the error's type, never by its text."""
        status, fields = reply.status_code, {}
        with suppress(TypeError, ValueError):
            fields = dict(json.loads(reply.content))
        if status == 408:
            message = f"{self.shown} gave up waiting for the upload (status 408)"
            return ServerError("stalled", f"{message}; check the link, or send less")
        if isinstance(fields.get("error"), dict):
            parse_fields(reply.content, "")  # raises the handler's own error
        kind = str(fields.get("type") or "")
        said = str(fields.get("message") or reply.reason_phrase)[:200]
        if status == 413:
            message = f"the request is {in_units(size)}, past the server's limit request_bytes"
            return InputError("too_large", f"{message}; send it in parts, or use stream")
        # The gateway's own 403 is about the host's name. Any other is a proxy's, about the login.
        if kind == "InvalidKeyException" or status == 401 or (status == 403 and not kind):
            fault = "refused the token, which may have expired" if self._token else "needs a token"
            return ServerError("bad_token", f"{self.shown} {fault}; give its inference token")
        if status == 404 and kind.startswith(("Model", "Workflow")):
            what, other = ("workflow", "model") if target.workflow else ("model", "workflow")
            flag = "leave out" if target.workflow else "add"
            return ServerError(
                "no_model",
                f"{self.shown} serves no {what} named {target.name}; check the name, "
                f"or {flag} --workflow if it is a {other}",
            )
        if status in _BAD_INPUT and kind:
            return InputError(_BAD_INPUT[status], f"the server refused the request: {said}")
        if status == 500:
            message = f"the worker for {target.name} was lost (status 500: {said})"
            return ServerError("worker_lost", f"{message}; see the server's log")
        if status == 429 or status > 501:
            message = f"{self.shown} is full or has no worker ready (status {status})"
            return ServerError("busy", f"{message}; try again, or give it more workers or memory")
        message = f"{self.shown} answered {status} ({said})"
        return ServerError("bad_url", f"{message}; give the server's inference address")
