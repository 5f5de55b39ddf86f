"""An alert as the file of cameras states it: which events are worth a message, and to whom."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from ..wire import values
from ..wire.errors import brief
from ..wire.results import Event
from .document import Duration, Flag, Mistake, Names, Section, named

_ZONE_EVENTS = ("enter", "stay", "leave")
CAMERA_EVENTS = ("offline", "online")
DIRECTIONS = ("up", "down", "left", "right")


def _any_of(*choices: str) -> PlainValidator:
    return PlainValidator(values.several(values.one_of(*choices)))


_Events = Annotated[tuple[str, ...], _any_of("cross", *_ZONE_EVENTS, *CAMERA_EVENTS)]
_Directions = Annotated[tuple[str, ...], _any_of(*DIRECTIONS)]
_Answers = Annotated[tuple[str, ...], PlainValidator(values.texts)]
_Speed = Annotated[float, PlainValidator(values.number("a speed in km/h", lambda n: n >= 0))]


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
    attributes: Annotated[dict[str, _Answers], BeforeValidator(named)] = Field(
        {}, description="Only objects that have one of these answers for each attribute"
    )
    faster_than_kmh: _Speed | None = Field(None, description="Only objects that are faster")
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
        if "label" in event and not self._is_like(event):
            return False
        filters = {"line": self.lines, "zone": self.zones, "direction": self.directions}
        return all(not kept or event[key] in kept for key, kept in filters.items() if key in event)

    def _is_like(self, event: Event) -> bool:
        """Whether an object's speed and attributes fit. What is not known does not."""
        if self.faster_than_kmh is not None and event.get("speed_kmh", -1) <= self.faster_than_kmh:
            return False
        answers = event.get("attributes", {})
        return all(
            str(answers.get(name, {}).get("label", "")).casefold() in map(str.casefold, wanted)
            for name, wanted in self.attributes.items()
        )

    def in_words(self) -> str:
        """The alert's settings in a line, with the ones that it implies."""
        lists = ("events", "labels", "lines", "zones", "directions", "to")
        parts = [
            f"{name} {', '.join(getattr(self, name))}" for name in lists if getattr(self, name)
        ]
        parts += [
            f"{name} {getattr(self, name):g} s" for name in ("stay", "quiet") if getattr(self, name)
        ]
        parts += [f"{name} {' or '.join(wanted)}" for name, wanted in self.attributes.items()]
        if self.faster_than_kmh is not None:
            parts.append(f"faster than {self.faster_than_kmh:g} km/h")
        return "; ".join(parts)


# What a camera with no alerts goes by.
EVERY_EVENT = Rule.model_construct()


def alerts_by_name(value: Any) -> dict[str, Any]:
    """The entries under `alerts`, which is one alert, a list of them, or a mapping of names."""
    if isinstance(value, Mapping) and any(isinstance(item, str | list) for item in value.values()):
        if not _is_one_alert(value):
            stray = next(key for key, item in value.items() if isinstance(item, str | list))
            raise Mistake(f"{{place}}.{stray} is in no alert; indent it under one")
        value = [value]
    elif isinstance(value, Mapping) and list(value) == ["attributes"]:
        value = [value]
    if isinstance(value, list):
        numbered = enumerate(value, 1)
        value = [{"name": f"alert {n}", **v} if _is_one_alert(v) else v for n, v in numbered]
    return named(value)


def _is_one_alert(value: Any) -> bool:
    """Whether it holds an alert's settings, and not alerts by name."""
    return isinstance(value, Mapping) and not any(
        isinstance(item, Mapping) for key, item in value.items() if key != "attributes"
    )


def misfits(rule: Rule, keywords: Mapping[str, Any]) -> dict[str, str]:
    """What an alert names that a camera with these `keywords` lacks, each with a sentence on it."""
    found = {}
    lines, zones = keywords.get("lines", {}), keywords.get("zones", {})
    for kind, names, known in (("line", rule.lines, lines), ("zone", rule.zones, zones)):
        for name in names or ():
            if name not in known:
                advice = values.suggest(name, known) if known else f"add it under {kind}s"
                found[f"{kind} {name}"] = f"the camera has no {kind} {brief(name)}; {advice}"
    classes = [name.casefold() for name in keywords.get("classes", ())]
    for label in rule.labels or ():
        if classes and label.casefold() not in classes:
            found[f"label {label}"] = f"the camera's classes leave out {brief(label)}; add it there"
    if rule.faster_than_kmh is not None and "ground" not in keywords:
        found["speed"] = "a speed needs the camera's ground; add four points of it"
    asked = keywords.get("attributes", {})
    for name, wanted in rule.attributes.items():
        if name not in asked:
            advice = values.suggest(name, asked) if asked else "add it under attributes"
            found[f"attribute {name}"] = f"the camera has no attribute {brief(name)}; {advice}"
        elif choices := [c.casefold() for c in asked[name].options.prompts or ()]:
            for answer in (answer for answer in wanted if answer.casefold() not in choices):
                fault = f"{brief(answer)} is not among the prompts of {name}"
                found[f"answer {name} {answer}"] = f"{fault}; {values.suggest(answer, choices)}"
    possible = {*CAMERA_EVENTS, *["cross"] * bool(lines), *_ZONE_EVENTS * bool(zones)}
    if possible.isdisjoint(rule.events or ()):
        needed = "a line" if rule.events == ("cross",) else "a zone"
        found["events"] = f"its events need {needed}, and the camera has none"
    return found
