"""The receiver that publishes each event to an MQTT broker, and keeps the cameras' state there."""

from __future__ import annotations

import time
from collections import Counter
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ...wire import InputError
from ..flow.shared import log
from ..http.addresses import origin_of
from .messages import EventMessage
from .receiver import Blame, Cameras, HungUp, NotDelivered, Receiver, split_address
from .topics import ONLINE, Topics, checked_prefix

if TYPE_CHECKING:
    from .broker import BrokerConnection

_PORTS = {"mqtt": 1883, "mqtts": 8883}
# The broker's codes for a bad topic, a bad format, and a message that is too large.
_BLAMES: dict[int, Blame] = {144: "message", 153: "message", 149: "picture"}
# The will of a lost connection may come after the next one has said "online", so that is repeated.
_ONLINE_EVERY = 30.0
# Events wait while the state is published, so one turn at that takes at most this long.
_REPORT_SECONDS = 1.0


class Mqtt(Receiver):
    """Publishes each event as JSON to TOPIC_PREFIX/CAMERA/events, at QoS 1.

    An event is delivered once the broker has acknowledged it. docs/receivers.md lists the retained
    topics. This needs the extra `mqtt`.

    Args:
        url: An mqtt or mqtts address, which may hold a user and password.
        user: The user, in place of the one in `url`.
        password: The password, likewise.
        topic_prefix: The first levels of each topic.
        discovery: Whether Home Assistant is told of each camera's counts and zones.
        discovery_prefix: The first levels of the topics that Home Assistant looks at.
        client_id: What the broker knows this client as. By default the broker chooses.
        ca_file: A PEM file to check the broker's certificate against, in place of the system's.

    Raises:
        InputError: paho-mqtt is not installed, or an argument cannot be used.
    """

    def __init__(
        self,
        url: str,
        *,
        user: str | None = None,
        password: str | None = None,
        topic_prefix: str = "framelane",
        discovery: bool = True,
        discovery_prefix: str = "homeassistant",
        client_id: str = "",
        ca_file: str | None = None,
    ) -> None:
        if find_spec("paho") is None:
            advice = """run pip install ".[mqtt]" in Framelane's folder"""
            raise InputError("unsupported", f"MQTT needs the mqtt extra; {advice}")
        from .broker import Broker

        parts = split_address(url, "a broker", tuple(_PORTS))
        if parts.path.strip("/"):
            raise InputError("bad_option", "a broker's address has no path; use topic_prefix")
        self.shown = f"the broker at {origin_of(parts.geturl())}"
        self._topics = Topics(
            checked_prefix(topic_prefix, "topic_prefix"),
            checked_prefix(discovery_prefix, "discovery_prefix") if discovery else None,
        )
        self._broker = Broker(
            host=parts.hostname or "",
            port=parts.port or _PORTS[parts.scheme],
            user=user or unquote(parts.username or ""),
            password=password or unquote(parts.password or ""),
            client_id=client_id,
            uses_tls=parts.scheme == "mqtts" or ca_file is not None,
            ca_file=ca_file,
        )
        if self._broker.password and not self._broker.user:
            raise InputError("bad_option", "a broker's password needs a user too")
        self._connection: BrokerConnection | None = None
        # What each retained topic was last given, or None if the broker may have lost that.
        self._retained: dict[str, bytes | None] = {}
        self._cameras: list[str] = []
        self._hang_ups: Counter[str] = Counter()
        self._said_online_at, self._has_warned = 0.0, False

    def __eq__(self, other: object) -> bool:
        """One with the same settings can stay connected when the file of cameras is saved."""
        is_mqtt = isinstance(other, Mqtt)
        return is_mqtt and all(vars(self)[n] == vars(other)[n] for n in ("_broker", "_topics"))

    def __hash__(self) -> int:
        return hash((self._broker, self._topics))

    def open(self) -> None:
        from .broker import BrokerConnection

        if self._connection and self._connection.is_open:
            return
        self.close()
        self._connection = BrokerConnection(self._broker, self._topics.status)
        self._retained = dict.fromkeys(self._retained)
        self._say_online()

    def report(self, cameras: Cameras) -> None:
        self.open()
        if time.monotonic() - self._said_online_at > _ONLINE_EVERY:
            self._say_online()
        self._cameras, until = list(cameras), time.monotonic() + _REPORT_SECONDS
        # An empty message clears the topic of a camera or a zone that has been removed.
        wanted = dict.fromkeys(self._retained, b"") | self._topics.retained(cameras)
        # What a new connection has not had yet goes first, or a busy count could keep it waiting.
        for topic in sorted(wanted, key=lambda topic: self._retained.get(topic) is not None):
            if self._retained.get(topic) != wanted[topic] and time.monotonic() < until:
                self._retain(topic, wanted[topic])
                self._retained[topic] = wanted[topic]
        self._retained = {topic: held for topic, held in self._retained.items() if held != b""}

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            cameras = [self._topics.of(camera, "status") for camera in self._cameras]
            connection.close([self._topics.status, *cameras] if connection.retains else [])

    def send(self, message: EventMessage) -> None:
        self.open()
        assert self._connection
        topic, payload = self._topics.of(message.fields["camera"], "events"), message.to_json()
        if not self._connection.fits(topic, payload):
            raise NotDelivered("it is over the broker's size limit", "picture")
        try:
            code = self._connection.publish(topic, payload)
        except HungUp:
            self.close()
            raise
        if code.is_failure:
            raise NotDelivered(f"it said: {str(code).lower()}", _BLAMES.get(code.value, "either"))

    def _say_online(self) -> None:
        self._retain(self._topics.status, ONLINE)
        self._said_online_at = time.monotonic()

    def _retain(self, topic: str, payload: bytes) -> None:
        """Publish a part of the state. A broker that will not have it must still get the events."""
        assert self._connection
        fits = self._connection.retains and self._connection.fits(topic, payload)
        # Under the older protocol, a broker refuses a topic by hanging up.
        if fits and self._hang_ups[topic] < 2:
            try:
                code = self._connection.publish(topic, payload, retain=True)
            except HungUp as error:
                self._hang_ups[topic] += 1
                self.close()
                raise NotDelivered(str(error)) from None
            del self._hang_ups[topic]
            if not code.is_failure:
                return
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s does not take retained messages on %s; events go on", self.shown, topic)
