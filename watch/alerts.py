"""Deciding which of a camera's events are sent."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ..wire import Result
from ..wire.results import Event
from .rules import EVERY_EVENT, Rule
from .visits import Presence, Presences


class Alerts:
    """Holds one camera's events against its alerts. Each method returns the events to send.

    An event that is sent has the name of its alert as `alert`, and is sent once for each alert
    that it fits.

    Args:
        rules: The alerts by name, or None to send every event.

    Attributes:
        sent: How many events have been returned.
        quieted: How many were left out, because they fell in a quiet period.
    """

    def __init__(self, rules: Mapping[str, Rule] | None) -> None:
        self.sent = self.quieted = 0
        self._presences = Presences()
        self._rules: dict[str | None, Rule] = {}
        self._last_sent: dict[tuple[str | None, str], float] = {}
        self.change(rules)

    def change(self, rules: Mapping[str, Rule] | None) -> None:
        """Go on with other alerts. Visits and quiet periods that have begun run on."""
        earlier = self._rules
        self._rules = {None: EVERY_EVENT} if rules is None else dict(rules.items())
        self._last_sent = {k: v for k, v in self._last_sent.items() if k[0] in self._rules}
        # To a new alert, those who are there already have not just come in, but they may stay.
        new = {name for name, rule in self._rules.items() if name not in earlier and not rule.stay}
        for presence in self._presences.present.values():
            presence.alerted |= new

    def update(self, result: Result) -> list[Event]:
        """Take the camera's next result."""
        events = [e for over in self._presences.update(result) for e in self._departure(over)]
        for event in result.events:
            if event["type"] not in ("enter", "leave") or "zone" not in event:
                events += self.offer(event)
        for presence in self._presences.present.values():
            events += self._arrival(presence, presence.seen)
        return events

    def offer(self, event: Event) -> list[Event]:
        """Take an event that needs no visit to be followed, such as a crossing."""
        wanting = [name for name, rule in self._rules.items() if rule.wants(event)]
        return [sent for name in wanting for sent in self._unless_quiet(name, event)]

    def interrupt(self) -> None:
        """The camera's stream has ended, and another will follow."""
        self._presences.interrupt()

    def finish(self) -> list[Event]:
        """The camera is no longer watched, so its open visits end."""
        return [event for over in self._presences.finish() for event in self._departure(over)]

    def receivers_of(self, event: Event) -> tuple[str, ...] | None:
        """The names of the receivers that a returned event goes to, or None for all."""
        return self._rules[event.get("alert")].to

    def _arrival(self, presence: Presence, until: float) -> Iterator[Event]:
        """Each alert tells of a visit once, as soon as its length and its label fit."""
        for name, rule in self._rules.items():
            due = presence.since + rule.stay
            if name in presence.alerted or (rule.stay and until < due):
                continue
            event = presence.event("stay" if rule.stay else "enter", due)
            if rule.wants(event | {"seconds": rule.stay}):
                presence.alerted.add(name)
                yield from self._unless_quiet(name, event)

    def _departure(self, presence: Presence) -> Iterator[Event]:
        assert presence.leave
        yield from self._arrival(presence, presence.leave["time"])
        yield from self.offer(presence.leave)

    def _unless_quiet(self, name: str | None, event: Event) -> Iterator[Event]:
        # Each type has its own quiet period, so that an arrival does not silence the departure.
        key, time, quiet = (name, event["type"]), event.get("time"), self._rules[name].quiet
        if quiet and time is not None:
            if time - self._last_sent.get(key, -math.inf) < quiet:
                self.quieted += 1
                return
            self._last_sent[key] = time
        self.sent += 1
        yield event | {"alert": name}
