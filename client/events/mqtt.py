"""The receiver that publishes each event to an MQTT broker."""

from __future__ import annotations

import queue
import re
import ssl
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from ...wire import InputError
from ..http.addresses import origin_of
from .messages import EventMessage
from .receiver import NotDelivered, Receiver, split_address

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.reasoncodes import ReasonCode

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_SECONDS = 10.0
# A topic may hold no wildcard or control code, and a slash would start another level.
_NOT_IN_TOPICS = r"+#\0-\x1f\x7f-\x9f\ud800-\udfff"
_BAD_PROTOCOL = 132
_BAD_MESSAGE = (144, 149, 153)  # its topic, its size or its format


class Mqtt(Receiver):
    """Publishes each event as JSON to TOPIC_PREFIX/CAMERA/events, at QoS 1.

    An event is delivered once the broker has acknowledged it. This needs the extra `mqtt`.

    Args:
        url: An mqtt or mqtts address, which may hold a user and password.
        user: The user, in place of the one in `url`.
        password: The password, likewise.
        topic_prefix: The first levels of each topic.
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
        client_id: str = "",
        ca_file: str | None = None,
    ) -> None:
        if find_spec("paho") is None:
            advice = """run pip install ".[mqtt]" in Framelane's folder"""
            raise InputError("unsupported", f"MQTT needs the mqtt extra; {advice}")
        parts = split_address(url, "a broker", tuple(_PORTS))
        if parts.path.strip("/"):
            raise InputError("bad_option", "a broker's address has no path; use topic_prefix")
        self._prefix = topic_prefix.strip("/")
        if not re.fullmatch(f"[^${_NOT_IN_TOPICS}][^{_NOT_IN_TOPICS}]*", self._prefix):
            raise InputError("bad_option", "topic_prefix must be a topic with no +, # or first $")
        self.shown = f"the broker at {origin_of(parts.geturl())}"
        self._address = parts.hostname or "", parts.port or _PORTS[parts.scheme]
        self._user = user or unquote(parts.username or "")
        self._password = password or unquote(parts.password or "")
        if self._password and not self._user:
            raise InputError("bad_option", "a broker's password needs a user too")
        self._uses_tls = parts.scheme == "mqtts" or ca_file is not None
        self._client_id, self._ca_file = client_id, ca_file
        # Only MQTT 5 says when a message is refused, so the older protocol is the second choice.
        self._is_old_broker = False
        self._client: Client | None = None
        # What the broker says, in order. None says that the connection has closed.
        self._replies: queue.SimpleQueue[ReasonCode | None] = queue.SimpleQueue()

    def open(self) -> None:
        if self._client and self._client.is_connected() and self._replies.empty():
            return
        self.close()
        try:
            self._connect()
        except ssl.SSLError:
            raise NotDelivered("its certificate is refused, or it does not speak TLS") from None
        except OSError:
            raise NotDelivered("it cannot be reached") from None
        code = self._next_reply()
        if code is None:
            raise NotDelivered("it does not answer as an MQTT broker")
        if code.value == _BAD_PROTOCOL and not self._is_old_broker:
            self._is_old_broker = True
            self.open()
        elif code.is_failure:
            raise NotDelivered(f"it refused the connection: {str(code).lower()}")

    def deliver(self, message: EventMessage) -> None:
        self.open()
        assert self._client
        camera = re.sub(f"[/{_NOT_IN_TOPICS}]", "_", message.fields["camera"])
        self._client.publish(f"{self._prefix}/{camera}/events", message.to_json(), qos=1)
        code = self._next_reply()
        if code is None:
            raise NotDelivered("it gave no acknowledgement; check it and its size limit", "either")
        if code.is_failure:
            is_final = code.value in _BAD_MESSAGE
            raise NotDelivered(f"it said: {str(code).lower()}", "message" if is_final else "either")

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> None:
        """Each connection gets a new client, so that paho keeps no queue of its own."""
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

        versions = MQTTProtocolVersion
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=versions.MQTTv311 if self._is_old_broker else versions.MQTTv5,
            reconnect_on_failure=False,
        )
        replies = self._replies = queue.SimpleQueue()

        def take_reply(_client: Any, _data: Any, _about: Any, code: ReasonCode, _more: Any) -> None:
            replies.put(code)

        client.on_connect = client.on_publish = take_reply
        client.on_disconnect = lambda *_: replies.put(None)
        client.suppress_exceptions = True
        if self._user:
            client.username_pw_set(self._user, self._password or None)
        if self._uses_tls:
            client.tls_set_context(ssl.create_default_context(cafile=self._ca_file))
        client.connect(*self._address, keepalive=30)
        client.loop_start()
        self._client = client

    def _next_reply(self) -> ReasonCode | None:
        """The broker's answer to what was last sent. With none, the connection is given up."""
        try:
            code = self._replies.get(timeout=_SECONDS)
        except queue.Empty:
            code = None
        if code is None:
            self.close()
        return code
