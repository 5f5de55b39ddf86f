"""One HTTP request to TorchServe, and what each way of failing means."""

from __future__ import annotations

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from ...media.body import Body
from ...wire import InputError, Options, Prediction
from ...wire.errors import in_units
from ...wire.options import HEADER
from .addresses import escape_login
from .bodies import RequestBody
from .errors import ServerError, redact
from .replies import foreign, parse_fields, parse_reply
from .transport import new_session

# TorchServe refuses a request whose headers pass 8 KB together.
_LONGEST_HEADER = 6000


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
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.shown = redact(self._url)
        self.timeout = timeout
        try:
            self._url = escape_login(self._url)
        except ValueError as error:
            raise ServerError("bad_url", str(error)) from None
        try:
            parts = urlsplit(self._url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            message = f"the URL is {self.shown}, but must look like http://127.0.0.1:8080"
            raise ServerError("bad_url", message)
        # As bytes, because requests can encode only a Latin-1 password.
        user, password = (unquote_to_bytes(part or "") for part in (parts.username, parts.password))
        self._login = HTTPBasicAuth(user, password) if parts.password is not None else None
        self._token = token.strip() if token else None
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise ServerError("bad_token", "the token holds odd characters; copy it again")
        self._lock = threading.Lock()
        self._idle: list[requests.Session] = []

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def predict(
        self, target: Target, body: Body, options: Options, timeout: float | None = None
    ) -> Prediction:
        reply = self._post(target, body, options, timeout or self.timeout)
        kind, source = reply.headers.get("Content-Type", ""), reply.headers.get("Framelane-Source")
        return parse_reply(reply.content, kind, model=target.name, source=source)

    def describe(self, target: Target) -> dict[str, Any]:
        # A workflow's nodes are not called for an empty body.
        reply = self._post(target, Body(b"describe"), Options(describe=True), self.timeout)
        fields = parse_fields(reply.content, reply.headers.get("Content-Type", ""))
        if "task" not in fields:
            raise foreign(reply.content)
        return fields

    def models(self) -> list[dict[str, Any]]:
        reply = self._request("GET", "/models", self.timeout)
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
    ) -> requests.Response:
        query = options.to_query()
        fits = len(query) <= _LONGEST_HEADER
        upload = RequestBody(body, None if fits else query)
        headers = {"Content-Type": upload.content_type}
        if query and fits:
            headers[HEADER] = query
        data = upload if len(upload) else b""
        reply = self._request("POST", target.path, timeout, data=data, headers=headers)
        if reply.status_code != 200:
            raise self._refusal(target, reply, len(upload))
        return reply

    def _request(self, method: str, path: str, timeout: float, **more: Any) -> requests.Response:
        with self._lock:
            session = self._idle.pop() if self._idle else new_session()
        try:
            return session.request(
                method,
                self._url + path,
                auth=self._authorise if self._token else self._login,
                timeout=timeout,
                allow_redirects=False,
                **more,
            )
        except requests.RequestException as error:
            # Not chained: requests quotes the address with its password.
            raise self._no_reply(error, timeout) from None
        finally:
            with self._lock:
                self._idle.append(session)

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _no_reply(self, error: requests.RequestException, timeout: float) -> ServerError:
        if isinstance(error, requests.ReadTimeout):
            message = f"{self.shown} did not answer within {timeout:g} s; raise the timeout"
            return ServerError("timeout", f"{message} or send less")
        if _stalled(error):
            message = f"{self.shown} stopped taking the upload for {timeout:g} s"
            return ServerError("timeout", f"{message}; check the link, or raise the timeout")
        if isinstance(error, requests.exceptions.SSLError | requests.exceptions.InvalidURL):
            message = f"no connection to {self.shown} can be made ({type(error).__name__})"
            return ServerError("bad_url", f"{message}; check the URL and its certificate")
        message = f"cannot reach a server at {self.shown}"
        return ServerError("unreachable", f"{message}; run framelane serve, or check the URL")

    def _refusal(self, target: Target, reply: requests.Response, size: int) -> Exception:
        status, fields = reply.status_code, {}
        with suppress(TypeError, ValueError):
            fields = dict(json.loads(reply.content))
        if isinstance(fields.get("error"), dict):
            parse_fields(reply.content, "")  # raises the handler's own error
        kind, said = str(fields.get("type")), str(fields.get("message") or reply.reason)[:200]
        if status == 413:
            message = f"the request is {in_units(size)}, past the server's limit request_bytes"
            return InputError("too_large", f"{message}; send it in parts, or use stream")
        if status in (401, 403) or (status == 400 and ("Key" in kind or "oken" in said)):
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
        if status in (429, 502, 503, 504):
            message = f"{self.shown} is full or has no worker ready (status {status})"
            return ServerError("busy", f"{message}; try again, or serve with more workers")
        if status >= 500 and status != 501:
            message = f"the worker for {target.name} was lost (status {status}: {said})"
            return ServerError("worker_lost", f"{message}; see the server's log")
        message = f"{self.shown} answered {status} ({said}) to {reply.request.path_url}"
        return ServerError("bad_url", f"{message}; give the server's inference address")


def _stalled(error: requests.RequestException) -> bool:
    """Whether sending timed out, which requests reports as a connection that was aborted."""
    cause = error.args[0] if error.args else None
    return any(isinstance(reason, TimeoutError) for reason in getattr(cause, "args", ()))
