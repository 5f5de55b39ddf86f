"""Deciding which of a camera's events are sent."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..client.flow.stages import BREAK
from ..wire import Result
from ..wire.results import Event
from .rules import EVERY_EVENT, Rule
from .visits import Visit, VisitTracker

# Under this name, which no alert can have, every event is noted for the counts.
_COUNTED = ""


@dataclass(slots=True)
class AlertsState:
    """What `Alerts` must know to carry on after a restart. `last_sent` is by alert and type.

    With `rules` of None, every event is sent.
    """

    rules: dict[str, Rule] | None = None
    visits: list[Visit] = field(default_factory=list)
    usual: dict[str, float] = field(default_factory=dict)
    last_sent: list[tuple[str, str, float]] = field(default_factory=list)


class Alerts:
    """Holds one camera's events against its alerts. Each method returns the events to send.

    An event that is sent has the name of its alert as `alert`, and is sent once for each alert
    that it fits.

    Args:
        state: What it carries on from, with its alerts.

    Attributes:
        visits: The visits to the camera's zones.
        happened: Every event, whether or not it was sent, until the caller takes it from here.
        sent: How many events have been returned.
        quieted: How many were left out, because they fell in a quiet period.
    """

    def __init__(self, state: AlertsState) -> None:
        self.sent = self.quieted = 0
        self.visits = VisitTracker(state.visits, state.usual)
        self.happened: list[Event] = []
        self._rules = _with_counting(state.rules)
        self._last_sent: dict[tuple[str | None, str], float] = {
            (name, kind): time for name, kind, time in state.last_sent
        }

    def state(self) -> AlertsState:
        rules = {name: rule for name, rule in self._rules.items() if name}
        last_sent = [(name, kind, at) for (name, kind), at in self._last_sent.items() if name]
        visits, usual = self.visits.open, self.visits.usual
        return AlertsState(None if None in self._rules else rules, visits, usual, last_sent)

    def change(self, rules: Mapping[str, Rule] | None) -> None:
        """Go on with other alerts. Visits and quiet periods that have begun run on."""
        earlier, self._rules = self._rules, _with_counting(rules)
        self._last_sent = {k: v for k, v in self._last_sent.items() if k[0] in self._rules}
        # To a new alert, those who are there already have not just come in, but they may stay.
        new = {name for name, rule in self._rules.items() if name not in earlier and not rule.stay}
        for visit in self.visits.open:
            visit.alerted |= new

    def update(self, result: Result) -> list[Event]:
        """Take the camera's next result."""
        events = [e for over in self.visits.update(result) for e in self._departure(over)]
        for event in result.events:
            is_visit = event["type"] in ("enter", "leave") and "zone" in event
            if not is_visit and event["type"] != BREAK:
                events += self.offer(event)
        for visit in self.visits.open:
            if visit.left is None and not visit.is_in_doubt:
                events += self._arrival(visit, visit.seen)
        return events

    def offer(self, event: Event) -> list[Event]:
        """Take an event that needs no visit to be followed, such as a crossing."""
        wanting = [name for name, rule in self._rules.items() if rule.wants(event)]
        return [sent for name in wanting for sent in self._unless_quiet(name, event)]

    def finish(self) -> list[Event]:
        """The camera is no longer watched, so its open visits and its quiet periods end."""
        events = [event for over in self.visits.finish() for event in self._departure(over)]
        self._last_sent.clear()
        return events

    def receivers_of(self, event: Event) -> tuple[str, ...] | None:
        """The names of the receivers that a returned event goes to, or None for all."""
        return self._rules[event.get("alert")].to

    def _arrival(self, visit: Visit, until: float) -> Iterator[Event]:
        """Each alert tells of a visit once, as soon as its length and its label fit."""
        for name, rule in self._rules.items():
            due = visit.since + rule.stay
            if name in visit.alerted or (rule.stay and until < due):
                continue
            event = visit.event("stay" if rule.stay else "enter", due)
            if rule.wants(event | {"seconds": rule.stay}):
                visit.alerted.add(name)
                yield from self._unless_quiet(name, event)

    def _departure(self, visit: Visit) -> Iterator[Event]:
        assert visit.left is not None
        yield from self._arrival(visit, visit.left)
        yield from self.offer(visit.event("leave", visit.left))

    def _unless_quiet(self, name: str | None, event: Event) -> Iterator[Event]:
        if name == _COUNTED:
            self.happened.append(event)
            return
        # Each type has its own quiet period, so that an arrival does not silence the departure.
        key, time, quiet = (name, event["type"]), event.get("time"), self._rules[name].quiet
        if quiet and time is not None:
            if time - self._last_sent.get(key, -math.inf) < quiet:
                self.quieted += 1
                return
            self._last_sent[key] = time
        self.sent += 1
        yield event | {"alert": name}


def _with_counting(rules: Mapping[str, Rule] | None) -> dict[str | None, Rule]:
    alerts = {None: EVERY_EVENT} if rules is None else rules
    return dict([*alerts.items(), (_COUNTED, EVERY_EVENT)])
