"""What all receivers of events have in common."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

from ...wire import InputError
from ...wire.errors import in_units
from ..http.addresses import ESCAPES, escape_login
from ..log import log
from .messages import EventMessage

Blame = Literal["receiver", "message", "picture", "either"]
# The status of each camera, by its name.
Cameras = Mapping[str, Mapping[str, Any]]

# For this long, a snapshot as large as one that did not get through is not tried.
_LIMIT_SECONDS = 3600


class NotDelivered(Exception):
    """A receiver did not take a message. The text says why, and holds no secret.

    Args:
        reason: Why, in a few words.
        blame: "receiver" if no message would have got through, "message" if this one never will,
            "picture" if it might with no snapshot, and "either" if that cannot be told.
        retry_after: For how many seconds the receiver has asked to be sent nothing.
    """

    def __init__(
        self, reason: str, blame: Blame = "receiver", retry_after: float | None = None
    ) -> None:
        super().__init__(reason)
        self.blame, self.retry_after = blame, retry_after


class HungUp(NotDelivered):
    """The connection was made, but it ended before the receiver had answered."""


class Receiver(ABC):
    """A place that events go to. One thread calls its methods, so they may take their time.

    Attributes:
        shown: What warnings call it. It holds no secret.
        settings: What it was made from. While it works, a queue keeps it for one with the same.
    """

    shown: str
    settings: object = None
    _has_refused_a_picture = False
    # The event that it last hung up on, and the size of snapshot that it has lately not taken.
    _last_lost: str | None = None
    _too_large, _too_large_until = 0, -math.inf

    def open(self) -> None:  # noqa: B027
        """Get ready, or raise NotDelivered. It lets a fault show before the first event."""

    @abstractmethod
    def send(self, message: EventMessage) -> None:
        """Return once the receiver has `message`, or raise NotDelivered."""

    def report(self, cameras: Cameras) -> None:  # noqa: B027
        """Take the state of `cameras`, which comes about once a second, or raise NotDelivered."""

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""

    def deliver(self, message: EventMessage) -> None:
        """Send `message`, and again without its snapshot if that is what keeps it out.

        Some receivers hang up on a large message and do not say why, so a second hang-up on one
        message counts as that.
        """
        size, bare = len(message.snapshot or b""), replace(message, snapshot=None)
        if not size or (size >= self._too_large and time.monotonic() < self._too_large_until):
            return self.send(bare)
        try:
            return self.send(message)
        except HungUp:
            last_lost, self._last_lost = self._last_lost, message.fields["event_id"]
            if last_lost != self._last_lost:
                raise
            self.send(bare)
            self._too_large, self._too_large_until = size, time.monotonic() + _LIMIT_SECONDS
            advice = "events go without so large a one, so raise its size limit"
            log.warning("%s hangs up on a snapshot of %s; %s", self.shown, in_units(size), advice)
        except NotDelivered as refusal:
            if refusal.blame != "picture":
                raise
            if not self._has_refused_a_picture:
                self._has_refused_a_picture = True
                log.warning("%s: %s; such events go with no picture", self.shown, refusal)
            self.send(bare)
        return None


def split_address(url: str, what: str, schemes: tuple[str, ...]) -> SplitResult:
    """The parts of a receiver's address. The error does not quote it, as any part may be secret."""
    try:
        parts = urlsplit(escape_login(url.strip()))
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            if not any(letter.isspace() for letter in parts.hostname):
                return parts
    except ValueError:
        pass
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    message = f"the address of {what} must start with {starts}, then a host and perhaps a port"
    raise InputError(
        "bad_option", f"{message}; in a password, {ESCAPES}" if "@" in url else message
    )
