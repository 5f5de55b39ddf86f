"""Keeping up with a stream's model, which the server may replace at any moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from ..flow.shared import POLL, Shared, log
from ..http.errors import ServerError
from .model_facts import ModelFacts

Description = dict[str, Any]

# With no reply for this many seconds, a stream that skips frames asks which model is served.
_QUIET_SECONDS = 2.0


class ServedModel:
    """The facts of the model that is served now. Any thread may use it.

    Args:
        name: What the model is served as.
        described: The server's description of it.
        describe: Asks for that again.
        facts_of: Makes the facts of a description.

    Attributes:
        described: The server's latest description of it.
        identities: Each identity that this stream has met, in order.
    """

    def __init__(
        self,
        name: str,
        described: Description,
        describe: Callable[[], Description],
        facts_of: Callable[[Description], ModelFacts],
    ) -> None:
        self._name, self._describe, self._facts_of = name, describe, facts_of
        self.described, self.facts = described, facts_of(described)
        self.identities = [self.facts.identity]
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
            described, self._heard = self._describe(), time.monotonic()
            known = self.facts
            facts = known if described == self.described else self._facts_of(described)
            if facts == known:
                self.described = described
                return
            if facts.client_options != known.client_options:
                raise ServerError(
                    "model_replaced",
                    f"{self._name} was replaced by a model with other tracking or adaptive options "
                    "in its config; start the stream again",
                )
            self.described, self.facts = described, facts
            self.identities.append(facts.identity)
        log.warning("%s was replaced, and later results are those of the new model", self._name)

    def keep_asking(self, shared: Shared) -> None:
        """The work of a thread. A still picture sends no frames, so no reply tells of a change."""
        while not shared.closed:
            time.sleep(POLL)
            if time.monotonic() - self._heard > _QUIET_SECONDS:
                self._heard = time.monotonic()
                try:
                    self.ask_again()
                except ServerError as error:  # the senders deal with a server that is away
                    if error.code == "model_replaced":
                        raise
