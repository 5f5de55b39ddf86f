"""An alert as the file of cameras states it: which events are worth a message, and to whom."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, PlainValidator, model_validator

from ..wire import Options, values
from ..wire.errors import brief
from ..wire.results import Event
from .document import Duration, Flag, Mistake, Names, Section, named

_ZONE_EVENTS = ("enter", "stay", "leave")
_CAMERA_EVENTS = ("offline", "online")


def _any_of(*choices: str) -> PlainValidator:
    return PlainValidator(values.several(values.one_of(*choices)))


_Events = Annotated[tuple[str, ...], _any_of("cross", *_ZONE_EVENTS, *_CAMERA_EVENTS)]
_Directions = Annotated[tuple[str, ...], _any_of("up", "down", "left", "right")]


class Rule(Section):
    """One alert's settings. A list that is None lets all through."""

    aliases: ClassVar = {
        "event": "events", "on": "events", "label": "labels", "objects": "labels",
        "classes": "labels", "line": "lines", "zone": "zones", "required_zones": "zones",
        "direction": "directions", "min_stay": "stay", "loitering_time": "stay",
        "cooldown": "quiet",
    }  # fmt: skip

    events: _Events | None = Field(None, description="The types; by default, those implied")
    labels: Names | None = Field(None, description="Only objects with these labels")
    lines: Names | None = Field(None, description="Only at these lines")
    zones: Names | None = Field(None, description="Only in these zones")
    directions: _Directions | None = Field(None, description="Only crossings that go these ways")
    stay: Duration = Field(0.0, description="The least stay in a zone")
    quiet: Duration = Field(0.0, description="How long to send no more of the same type")
    to: Names | None = Field(None, description="The receivers that get it")
    enabled: Flag = Field(True, description="Whether it sends anything")

    @model_validator(mode="after")
    def _with_implied_events(self) -> Self:
        for_lines, for_zones = bool(self.lines or self.directions), bool(self.zones or self.stay)
        implied = ["cross"] * (for_lines or not for_zones)
        implied += ["enter"] * (for_zones or not for_lines)
        # An arrival is known to be long enough only once the stay is up.
        events = {"stay" if e == "enter" and self.stay else e for e in self.events or implied}
        if "stay" in events and not self.stay:
            raise Mistake("{place}.events has stay, so say how long, as in stay: 1m")
        if for_lines and "cross" not in events:
            raise Mistake("{place} names a line or a direction, so add cross to its events")
        if for_zones and events.isdisjoint(_ZONE_EVENTS):
            raise Mistake("{place} names a zone or a stay, so add enter or leave to its events")
        self.events = tuple(sorted(events))
        return self

    def wants(self, event: Event) -> bool:
        """Whether `event` is one that this alert is for, quiet periods aside."""
        if self.events is not None and event["type"] not in self.events:
            return False
        if event["type"] in ("stay", "leave") and event.get("seconds", 0) < self.stay:
            return False
        labels = self.labels and [label.casefold() for label in self.labels]
        if labels and "label" in event and event["label"].casefold() not in labels:
            return False
        filters = {"line": self.lines, "zone": self.zones, "direction": self.directions}
        return all(not kept or event[key] in kept for key, kept in filters.items() if key in event)

    def in_words(self) -> str:
        """The alert's settings in a line, with the ones that it implies."""
        lists = ("events", "labels", "lines", "zones", "directions", "to")
        parts = [
            f"{name} {', '.join(getattr(self, name))}" for name in lists if getattr(self, name)
        ]
        parts += [
            f"{name} {getattr(self, name):g} s" for name in ("stay", "quiet") if getattr(self, name)
        ]
        return "; ".join(parts)


# What a camera with no alerts goes by.
EVERY_EVENT = Rule.model_construct()


def alerts_by_name(value: Any) -> dict[str, Any]:
    """The entries under `alerts`, which is one alert, a list of them, or a mapping of names."""
    if isinstance(value, Mapping) and any(isinstance(item, str | list) for item in value.values()):
        if any(isinstance(item, Mapping) for item in value.values()):
            stray = next(key for key, item in value.items() if isinstance(item, str | list))
            raise Mistake(f"{{place}}.{stray} is in no alert; indent it under one")
        value = [value]
    if isinstance(value, list):
        value = [_given_a_name(item, number) for number, item in enumerate(value, 1)]
    return named(value)


def _given_a_name(item: Any, number: int) -> Any:
    is_bare = isinstance(item, Mapping) and not any(isinstance(v, Mapping) for v in item.values())
    return {"name": f"alert {number}", **item} if is_bare else item


def misfits(rule: Rule, options: Options) -> dict[str, str]:
    """What an alert names that a camera with these `options` lacks, each with a sentence on it."""
    found = {}
    lines, zones = options.lines or {}, options.zones or {}
    for kind, names, known in (("line", rule.lines, lines), ("zone", rule.zones, zones)):
        for name in names or ():
            if name not in known:
                advice = values.suggest(name, known) if known else f"add it under {kind}s"
                found[f"{kind} {name}"] = f"the camera has no {kind} {brief(name)}; {advice}"
    classes = [name.casefold() for name in options.classes or ()]
    for label in rule.labels or ():
        if classes and label.casefold() not in classes:
            found[f"label {label}"] = f"the camera's classes leave out {brief(label)}; add it there"
    possible = {*_CAMERA_EVENTS, *["cross"] * bool(lines), *_ZONE_EVENTS * bool(zones)}
    if possible.isdisjoint(rule.events or ()):
        needed = "a line" if rule.events == ("cross",) else "a zone"
        found["events"] = f"its events need {needed}, and the camera has none"
    return found
