"""What to do about each error: try again, send less, or give up. Every loop goes by this table."""

from __future__ import annotations

import math
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ...wire.description import Description
from ...wire.errors import CodedError
from .errors import ServerError

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class RetryPolicy:
    """What one kind of error calls for. By default the input is at fault, and it fails at once.

    Attributes:
        tries: How many times a body may meet this error before it is given up.
        patience: For how many seconds a stream goes on trying, however many tries that takes.
        split: Whether a smaller request may get past it.
        fatal: Whether every other input would meet it too, so that a job or a stream must end.
    """

    tries: int = 1
    patience: float = 0
    split: bool = False
    fatal: bool = False


# A server that restarts listens before it has loaded its models and workflows.
_LOADING_SECONDS = 120
_REPLACEMENTS = 3

_POLICIES = {
    "too_large": RetryPolicy(split=True),
    "timeout": RetryPolicy(patience=math.inf, split=True),
    "stalled": RetryPolicy(tries=3, patience=math.inf, split=True),
    # The body may be what kills the worker, and each death costs other callers their requests.
    "worker_lost": RetryPolicy(tries=3),
    # These tries take about a minute.
    "busy": RetryPolicy(tries=38, patience=math.inf, fatal=True),
    "unreachable": RetryPolicy(patience=math.inf, fatal=True),
    "no_model": RetryPolicy(patience=_LOADING_SECONDS, fatal=True),
    "bad_url": RetryPolicy(patience=_LOADING_SECONDS, fatal=True),
    "bad_token": RetryPolicy(fatal=True),
    "model_replaced": RetryPolicy(fatal=True),
}


def policy_for(error: CodedError) -> RetryPolicy:
    return _POLICIES.get(error.code, RetryPolicy())


def backoff(failures: int) -> float:
    """Seconds to wait. It is capped so that a peer's return is noticed soon, and it is spread so
    that many clients do not come back at once."""
    return min(0.1 * 2.0 ** min(failures, 8), 2.0) * random.uniform(0.7, 1)


class Attempts:
    """The errors that one body has met."""

    def __init__(self) -> None:
        self._met: Counter[str] = Counter()

    def allow_another(self, error: CodedError) -> bool:
        """Count `error`, and say whether the body has tries left."""
        self._met[error.code] += 1
        return self._met[error.code] < policy_for(error).tries

    @property
    def failures(self) -> int:
        """The count to back off by. A lost worker weighs more, since it takes seconds to return."""
        return self._met.total() + 2 * self._met["worker_lost"]


def check_identity(identity: str | None, model: Description) -> None:
    """Raise `model_replaced` if a reply's `identity` is not that of the described model."""
    if identity not in (None, model.identity):
        message = f"{model.model} was replaced meanwhile; run the command again"
        raise ServerError("model_replaced", message)


def on_one_model(work: Callable[[], T]) -> T:
    """What `work` returns. It starts again, a few times, if the model is replaced meanwhile."""
    for _ in range(_REPLACEMENTS):
        try:
            return work()
        except CodedError as error:
            if error.code != "model_replaced":
                raise
    return work()


def retried(request: Callable[[], T]) -> T:
    """What `request` returns, after as many tries as its errors allow."""
    attempts = Attempts()
    while True:
        try:
            return request()
        except CodedError as error:
            if not attempts.allow_another(error):
                raise
        time.sleep(backoff(attempts.failures))
