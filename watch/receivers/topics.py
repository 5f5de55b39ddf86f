"""The MQTT topics that hold each camera's state, and those by which Home Assistant finds them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ...client.events.receiver import Cameras
from ...client.outputs.words import as_name
from ...wire.results import to_json
from ..health import UP

ONLINE, OFFLINE = b"online", b"offline"

# A topic may hold no wildcard, no control code, and nothing that is not a character.
_NOT_IN_TOPICS = r"+#\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff"
_ESCAPED = re.compile(f"[/{_NOT_IN_TOPICS}]|%(?=[0-9A-Fa-f]{{2}})")
_IS_OCCUPIED = "{{ 'ON' if value | int > 0 else 'OFF' }}"


def level(name: str) -> str:
    """A name as one level of a topic. It is escaped as in an address, so no two share a level."""
    return _ESCAPED.sub(lambda sign: quote(sign[0], safe="", errors="surrogatepass"), name)


def checked_prefix(prefix: str) -> str:
    """The first levels of a topic, with no slash at either end."""
    if not re.fullmatch(f"[^${_NOT_IN_TOPICS}][^{_NOT_IN_TOPICS}]*", prefix.strip("/")):
        raise ValueError("a topic with no +, # or first $")
    return prefix.strip("/")


@dataclass(frozen=True, slots=True)
class Topics:
    """The topics under one prefix. `discovery` is Home Assistant's prefix, or None for none."""

    prefix: str
    discovery: str | None

    @property
    def status(self) -> str:
        """The topic that says whether Framelane itself is online."""
        return f"{self.prefix}/status"

    def of(self, camera: str, *names: str) -> str:
        return "/".join([self.prefix, *map(level, (camera, *names))])

    def retained(self, cameras: Cameras) -> dict[str, bytes]:
        """What each retained topic should hold, for the `cameras` of a fleet's status."""
        held: dict[str, bytes] = {}
        for camera, status in cameras.items():
            held[self.of(camera, "status")] = ONLINE if status["state"] in UP else OFFLINE
            for zone, labels in status["occupancy"].items():
                held[self.of(camera, "zones", zone)] = to_json(sum(labels.values()))
                held[self.of(camera, "zones", zone, "labels")] = to_json(labels)
            for line, directions in status["crossings"].items():
                for direction, count in directions.items():
                    held[self.of(camera, "lines", line, direction)] = to_json(count)
            if self.discovery:
                held |= (self._config(camera, *each) for each in self._entities(camera, status))
        return held

    def _entities(
        self, camera: str, status: Mapping[str, Any]
    ) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """The platform, state topic and settings of each of a camera's entities."""
        own = {"name": "Camera", "device_class": "connectivity", "entity_category": "diagnostic"}
        own |= {"payload_on": ONLINE.decode(), "payload_off": OFFLINE.decode()}
        yield "binary_sensor", self.of(camera, "status"), own
        for zone in status["occupancy"]:
            topic, name = self.of(camera, "zones", zone), as_name(zone)
            own = {"name": f"{name} count", "state_class": "measurement"}
            yield "sensor", topic, own | {"json_attributes_topic": f"{topic}/labels"}
            own = {"name": f"{name} occupancy", "device_class": "occupancy"}
            yield "binary_sensor", topic, own | {"value_template": _IS_OCCUPIED}
        for line, directions in status["crossings"].items():
            for direction in directions:
                # Home Assistant carries such a total on when it starts again from 0.
                own = {"name": f"{as_name(line)} {direction}", "state_class": "total_increasing"}
                yield "sensor", self.of(camera, "lines", line, direction), own

    def _config(
        self, camera: str, platform: str, topic: str, own: Mapping[str, Any]
    ) -> tuple[str, bytes]:
        """An entity's discovery message. A count is unavailable while its camera is offline."""
        device, entity = f"framelane_{_digest(self.of(camera))}", _digest(f"{platform}/{topic}")
        needs = [each for each in (self.status, self.of(camera, "status")) if each != topic]
        config = {
            **own,
            "unique_id": f"framelane_{entity}",
            "state_topic": topic,
            "availability": [{"topic": each} for each in needs],
            "availability_mode": "all",
            "device": {"identifiers": [device], "name": as_name(camera), "model": "Framelane"},
            "origin": {"name": "Framelane"},
        }
        return f"{self.discovery}/{platform}/{device}/{entity}/config", to_json(config)


def _digest(topic: str) -> str:
    """An id for a topic. Home Assistant's ids hold only ASCII letters, digits, _ and -."""
    return hashlib.sha256(topic.encode()).hexdigest()[:16]
