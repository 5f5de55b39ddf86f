"""The errors for a request that gets no answer."""

from __future__ import annotations

from ...wire.errors import CodedError


class ServerError(CodedError, RuntimeError):
    """The error for a request that got no answer, where the input is not at fault.

    Args:
        code: The kind of failure. `bad_url`, `no_model` and `bad_token` mean that the address, the
            name or the token is wrong. `unreachable` and `timeout` mean that nothing came back.
            `stalled` means that the server gave up waiting for the upload, `busy` that its queue
            or its memory is full, and `worker_lost` that its worker died. `internal` means that
            the handler or the model failed.
        message: What happened, and what to do about it.
        node: The name of the workflow's node that failed, if one did.
    """


class Aborted(RuntimeError):
    """The error for a call whose client was closed, or that was cancelled, while it ran."""

    def __init__(self, message: str = "the client was closed before the answer came") -> None:
        super().__init__(message)
