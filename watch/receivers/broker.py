"""One connection to an MQTT broker, on which each message waits for its acknowledgement."""

from __future__ import annotations

import math
import queue
import ssl
from collections.abc import Iterable
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from ...client.events.receiver import HungUp, NotDelivered
from .settings import MqttSettings
from .topics import OFFLINE

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_SECONDS = 10.0
_BAD_PROTOCOL = 132
# A broker may refuse a will as not authorized, for its topic, or because it retains nothing.
_BAD_WILL = (135, 144, 154)
_PACKET_OVERHEAD = 10  # bytes beside a message's topic and payload


class BrokerConnection:
    """Connects, and leaves "offline" as the retained will on the topic `will`.

    Each connection has a client of its own, so that paho keeps no queue between two.

    Attributes:
        retains: Whether the broker keeps retained messages.

    Raises:
        NotDelivered: The broker cannot be reached, or refuses the connection.
    """

    def __init__(self, broker: MqttSettings, will: str) -> None:
        self.retains, self._most_bytes = True, math.inf
        # Only MQTT 5 says when a message is refused, so the older protocol is the second choice.
        protocol = MQTTProtocolVersion.MQTTv5
        code = self._connect(broker, protocol, will)
        if code.value == _BAD_PROTOCOL:
            protocol = MQTTProtocolVersion.MQTTv311
            code = self._connect(broker, protocol, will)
        if code.value in _BAD_WILL:
            code = self._connect(broker, protocol, None)
        if code.is_failure:
            raise NotDelivered(f"it refused the connection: {str(code).lower()}")

    @property
    def is_open(self) -> bool:
        return self._client.is_connected() and self._replies.empty()

    def fits(self, topic: str, payload: bytes) -> bool:
        """Whether a message is within the size limit that the broker has stated, if it has."""
        return len(topic.encode()) + len(payload) + _PACKET_OVERHEAD <= self._most_bytes

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> ReasonCode:
        """The broker's answer to a message. Raises HungUp if there is none."""
        self._client.publish(topic, payload, qos=1, retain=retain)
        if (code := self._next_reply()) is None:
            raise HungUp("it gave no acknowledgement; check it and its size limit", "either")
        return code

    def close(self, offline: Iterable[str] = ()) -> None:
        """Say "offline" on these topics and leave. A broker drops the will of one who leaves."""
        for topic in offline:
            self._client.publish(topic, OFFLINE, retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def _connect(
        self, broker: MqttSettings, protocol: MQTTProtocolVersion, will: str | None
    ) -> ReasonCode:
        client = self._client = Client(
            CallbackAPIVersion.VERSION2,
            broker.client_id or "",
            protocol=protocol,
            reconnect_on_failure=False,
        )
        # What the broker says, in order. None says that the connection has closed.
        replies = self._replies = queue.SimpleQueue[ReasonCode | None]()

        def take_welcome(_client: Any, _data: Any, _flags: Any, code: Any, limits: Any) -> None:
            self._most_bytes = getattr(limits, "MaximumPacketSize", math.inf)
            self.retains = bool(getattr(limits, "RetainAvailable", True))
            replies.put(code)

        client.on_connect = take_welcome
        client.on_publish = lambda _client, _data, _id, code, _more: replies.put(code)
        client.on_disconnect = lambda *_: replies.put(None)
        client.suppress_exceptions = True
        if will:
            client.will_set(will, OFFLINE, qos=1, retain=True)
        address, (user, password) = broker.address, broker.login
        if user:
            client.username_pw_set(user, password or None)
        try:
            if address.scheme == "mqtts":
                client.tls_set_context(ssl.create_default_context(cafile=broker.ca_file))
            port = address.port or _PORTS[address.scheme]
            client.connect(address.hostname or "", port, keepalive=30)
        except ssl.SSLError:
            raise NotDelivered("its certificate is refused, or it does not speak TLS") from None
        except OSError:
            raise NotDelivered("it cannot be reached") from None
        client.loop_start()
        code = self._next_reply()
        if code is None or code.is_failure:
            self.close()
        if code is None:
            raise NotDelivered("it does not answer as an MQTT broker")
        return code

    def _next_reply(self) -> ReasonCode | None:
        try:
            return self._replies.get(timeout=_SECONDS)
        except queue.Empty:
            return None
