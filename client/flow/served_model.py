"""Keeping up with a stream's model, which the server may replace at any moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from ...web.addresses import is_loopback
from ...wire import Options
from ...wire.description import this_machine
from ..http.connection import Connection, Target
from ..http.errors import ServerError
from ..http.retries import retried
from ..log import log
from .model_facts import ModelFacts
from .settings import StreamSettings

# With no reply for this many seconds, a stream that skips frames asks which model is served.
_QUIET_SECONDS = 2.0


class ServedModel:
    """The model that is served as `target` now. Any thread may use it.

    Attributes:
        described: The server's latest description of it.
        facts: What follows from that for a stream with these `settings` and `options`.
        identities: Each identity that this stream has met, in order.
        is_here: Whether it runs on this machine, with no network or tunnel on the way.
    """

    def __init__(
        self, connection: Connection, target: Target, settings: StreamSettings, options: Options
    ) -> None:
        self.connection, self.target, self._asked = connection, target, (settings, options)
        self.described = retried(partial(connection.describe, target))
        self.facts = ModelFacts(self.described, settings, options, target.workflow)
        self.identities = [self.facts.identity]
        is_near = is_loopback(urlsplit(connection.shown).hostname or "localhost")
        self.is_here = is_near and self.described.get("machine") == this_machine()
        self._lock = threading.Lock()
        self._heard = time.monotonic()

    def note_reply(self, identity: str | None, sent_for: ModelFacts) -> None:
        """Take the `identity` that answered a request, which was made by the facts `sent_for`."""
        self._heard = time.monotonic()
        if identity not in (None, sent_for.identity, self.facts.identity):
            self.ask_again()

    def ask_again(self) -> None:
        """Learn what is served now. Raises an error if the stream cannot go on with that."""
        with self._lock:
            described, name = self.connection.describe(self.target), self.target.name
            self._heard = time.monotonic()
            if described == self.described:
                return
            facts = ModelFacts(described, *self._asked, self.target.workflow)
            # They decide the stream's stages, and with `adaptive` how closely frames are compared.
            free = () if facts.adapts else ("tile",)
            if facts.options.without(*free) != self.facts.options.without(*free):
                raise ServerError(
                    "model_replaced",
                    f"{name} was replaced by a model with other tracking, adaptive or tile "
                    "options in its config; start the stream again",
                )
            self.described = described
            if vars(facts) != vars(self.facts):
                self.facts = facts
                self.identities.append(facts.identity)
                log.warning("%s was replaced, and later results are those of the new model", name)

    def keep_asking(self, sleep: Callable[[float], None]) -> None:
        """The work of a thread. A still picture sends no frames, so no reply tells of a change."""
        while True:
            sleep(_QUIET_SECONDS / 4)
            try:
                if time.monotonic() - self._heard >= _QUIET_SECONDS:
                    self._heard = time.monotonic()
                    self.ask_again()
            except ServerError as error:  # the senders deal with a server that is away
                if error.code == "model_replaced":
                    raise
