"""Turning an exception into an error that a caller can read, and logging it."""

from __future__ import annotations

import logging

from ...wire import InputError, Notice
from .messages import Reply, Request, split_name

log = logging.getLogger(__name__)


def as_notice(error: Exception, request: Request, node: str | None) -> Notice:
    if isinstance(error, InputError):
        return Notice(error.code, error.message, error.node or node)
    log.error("request %s raised", request.id, exc_info=error)
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:500]
    return Notice("internal", f"{cause} (the log has more, under request {request.id})", node)


def failure_reply(error: Exception, name: str, request: Request) -> Reply:
    """The reply of the model or node `name` to a request that raised `error`. It is logged."""
    notice = as_notice(error, request, split_name(name)[1])
    log_failure(name, request, notice)
    return Reply.failure(notice)


def log_failure(name: str, request: Request, error: Notice) -> None:
    message = " ".join(error.message.split())
    log.warning("request %s to %s failed: %s: %s", request.id, name, error.code, message)
