"""The receiver that publishes each event to an MQTT broker, and keeps the cameras' state there."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...client.events import EventMessage, Receiver
from ...client.events.receiver import Blame, Cameras, HungUp, NotDelivered
from ...client.http.addresses import origin_of
from ...client.log import log
from ...wire import InputError
from ..rules import DIRECTIONS
from .topics import ONLINE, Topics

if TYPE_CHECKING:
    from .broker import BrokerConnection
    from .settings import MqttSettings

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

    Raises:
        InputError: paho-mqtt is not installed, or the address or the login cannot be used.
    """

    settings: MqttSettings

    def __init__(self, settings: MqttSettings) -> None:
        if find_spec("paho") is None:
            advice = """run pip install ".[mqtt]" in Framelane's folder"""
            raise InputError("unsupported", f"MQTT needs the mqtt extra; {advice}")
        address, (user, password) = settings.address, settings.login
        if address.path.strip("/"):
            raise InputError("bad_option", "a broker's address has no path; use topic_prefix")
        if password and not user:
            raise InputError("bad_option", "a broker's password needs a user too")
        self.settings, self.shown = settings, f"the broker at {origin_of(address.geturl())}"
        discovery = settings.discovery_prefix if settings.discovery else None
        self._topics = Topics(settings.topic_prefix, discovery)
        self._connection: BrokerConnection | None = None
        # What each retained topic was last given, or None if the broker may have lost that.
        self._retained: dict[str, bytes | None] = {}
        self._cameras: list[str] = []
        self._hang_ups: Counter[str] = Counter()
        self._said_online_at, self._has_warned = 0.0, False

    def forget(self, camera: str, lines: Iterable[str], zones: Iterable[str]) -> None:
        """Have the first report clear what an earlier run left of these, unless it has them too."""
        crossings = {line: dict.fromkeys(DIRECTIONS, 0) for line in lines}
        status = {"state": "ended", "occupancy": {z: {} for z in zones}, "crossings": crossings}
        self._retained |= dict.fromkeys(self._topics.retained({camera: status}))

    def open(self) -> None:
        from .broker import BrokerConnection

        if self._connection and self._connection.is_open:
            return
        self.close()
        self._connection = BrokerConnection(self.settings, self._topics.status)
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
