"""Sending a stream's events to a file, a webhook or an MQTT broker, each with a snapshot."""

from .file import EventFile
from .messages import EventMessage, Reporter
from .mqtt import Mqtt
from .outbox import Outboxes, delivery_lines
from .receiver import Receiver
from .webhook import Webhook

__all__ = [
    "EventFile",
    "EventMessage",
    "Mqtt",
    "Outboxes",
    "Receiver",
    "Reporter",
    "Webhook",
    "delivery_lines",
]
