"""The requests to the second models, which are made beside the frames and never in their way."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from ...analysis.attributes import Attribute
from ...media.body import Body
from ...wire import FrameBatch, InputError, Result
from ...wire.batch import Pixels
from ...wire.description import Description
from ..http.connection import Connection, Target
from ..http.retries import retried

# Nobody waits any longer for a model that has spent this many seconds on one object.
STUCK_SECONDS = 30.0
_MOST_WAITING_BYTES = 2**29

Reply = Future[list[Result]]


class SecondModel:
    """One attribute's model. Questions wait their turn, and a thread runs while there are any."""

    def __init__(self, connection: Connection, name: str, attribute: Attribute) -> None:
        self.name, self.attribute, self._connection = name, attribute, connection
        self._waiting: deque[tuple[Reply, list[Pixels]]] = deque()
        self._lock = threading.Lock()
        self._busy_since: float | None = None

    def check(self) -> None:
        """Raise now if the model is not there, or cannot say anything of a crop."""
        model, options = self.attribute.model, self.attribute.options
        facts = retried(partial(self._connection.describe, Target(model)))
        described = Description.from_dict(facts)
        usable = described.options
        if "prompts" in usable and not options.prompts:
            fault = (
                f"{model} needs texts to choose from, as in {model}?prompts=a red car|a blue car"
            )
        elif options.prompts and "prompts" not in usable:
            fault = f"prompts is for an image-text model, and {model} is not one; leave it out"
        elif "segments" not in usable or described.clip_frames:  # it gives no labels
            fault = f"{model} gives no label for a picture; use a classifier or an image-text model"
        else:
            return
        raise InputError("bad_option", f"attribute {self.name}: {fault}")

    def ask(self, crops: list[Pixels]) -> Reply:
        """The results that it will give for these crops. Cancel them if they come too late."""
        reply: Reply = Future()
        with self._lock:
            self._waiting = deque(each for each in self._waiting if not each[0].cancelled())
            if sum(c.nbytes for _, each in self._waiting for c in each) > _MOST_WAITING_BYTES:
                reply.cancel()
                return reply
            self._waiting.append((reply, crops))
            if self._busy_since is None:
                self._busy_since = time.monotonic()
                threading.Thread(target=self._run, name="framelane-attribute", daemon=True).start()
        return reply

    @property
    def is_stuck(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > STUCK_SECONDS

    def _run(self) -> None:
        target, options = Target(self.attribute.model), self.attribute.options
        while True:
            with self._lock:
                if not self._waiting:
                    self._busy_since = None
                    return
                self._busy_since = time.monotonic()
                reply, crops = self._waiting.popleft()
            if reply.set_running_or_notify_cancel():
                try:
                    body = Body(FrameBatch(frames=crops).to_bytes())
                    request = partial(self._connection.predict, target, body, options)
                    reply.set_result(retried(request).results)
                except Exception as error:  # it costs this object its answer, and nothing else
                    reply.set_exception(error)


def second_models(connection: Connection, attributes: Mapping[str, Attribute]) -> list[SecondModel]:
    return [SecondModel(connection, name, attribute) for name, attribute in attributes.items()]
