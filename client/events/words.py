"""An event in words, for the terminal and for chat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...drawing.text import one_line, shortened

_LONGEST_NAME = 80


def sentence(event: Mapping[str, Any]) -> str:
    """What happened, as one line of plain text, with neither the camera nor the time."""
    label, line, zone = (as_name(event.get(key, "")) for key in ("label", "line", "zone"))
    who, seconds = f"{label} {event.get('id', '')}".strip(), event.get("seconds") or 0
    match event["type"]:
        case "cross":
            words = f"{who} crossed {line} going {event.get('direction')}"
        case "enter":
            words = f"{who} entered {zone}"
        case "stay":
            words = f"{who} has been in {zone} for {seconds:g} s"
        case "leave":
            words = f"{who} left {zone} after {seconds:.1f} s"
        case kind:
            words = as_name(kind)
    details = [
        f"{as_name(name)}: {as_name(answer['label'])}"
        for name, answer in (event.get("attributes") or {}).items()
        if isinstance(answer, Mapping) and "label" in answer
    ]
    if (speed := event.get("speed_kmh")) is not None:
        details.append(f"{speed:.0f} km/h")
    return f"{words} ({', '.join(details)})" if details else words


def as_name(text: object) -> str:
    """A label or a name on one line, and of a length that leaves room for the rest."""
    return shortened(one_line(str(text)), _LONGEST_NAME)
