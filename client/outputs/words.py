"""Events and attributes in words, for the terminal, for chat and for tables."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...drawing.text import one_line, shortened

_LONGEST_NAME = 80


def sentence(event: Mapping[str, Any]) -> str:
    """What happened, as one line of plain text, with neither the camera nor the time."""
    who, deed = f"{as_name(event.get('label', ''))} {event.get('id', '')}", _deed(event)
    return (f"{who.strip()} {deed}" if deed else as_name(event["type"])) + _details(event)


def event_line(event: Mapping[str, Any]) -> str:
    """The same with its time, for a list of events. A custom one is given field by field."""
    match event, _deed(event):
        case {"id": number, "label": label, "time": int() | float() as time}, str(deed):
            return f"#{number} {label} {deed} at {time:.2f} s{_details(event)}"
    return ", ".join(f"{name} {value}" for name, value in event.items())


def attribute_value(answer: Mapping[str, Any]) -> Any:
    """An attribute's label, or else the fields that a custom handler gave in its place."""
    value = answer.get("label", next(iter(answer.values())) if len(answer) == 1 else answer)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def _deed(event: Mapping[str, Any]) -> str | None:
    """None for any other event. A custom stage may use our names with values of its own."""
    match event:
        case {"type": "cross", "line": line, "direction": direction}:
            return f"crossed {as_name(line)} going {direction}"
        case {"type": "enter", "zone": zone}:
            return f"entered {as_name(zone)}"
        case {"type": "stay", "zone": zone, "seconds": int() | float() as seconds}:
            return f"has been in {as_name(zone)} for {seconds:g} s"
        case {"type": "leave", "zone": zone, "seconds": int() | float() as seconds}:
            return f"left {as_name(zone)} after {seconds:.1f} s"
    return None


def _details(event: Mapping[str, Any]) -> str:
    answers = event.get("attributes")
    details = [
        f"{as_name(name)}: {as_name(attribute_value(answer))}"
        for name, answer in (answers.items() if isinstance(answers, Mapping) else ())
        if answer and isinstance(answer, Mapping)
    ]
    if isinstance(speed := event.get("speed_kmh"), int | float):
        details.append(f"{speed:.0f} km/h")
    return f" ({', '.join(details)})" if details else ""


def as_name(text: object) -> str:
    """A label or a name on one line, and of a length that leaves room for the rest."""
    return shortened(one_line(str(text)), _LONGEST_NAME)
