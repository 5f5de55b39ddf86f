"""Sending a stream's events, each with a snapshot, to a webhook or another receiver."""

from .messages import EventMessage, Reporter
from .outbox import Outboxes, delivery_lines
from .receiver import Receiver
from .webhook import Webhook

__all__ = ["EventMessage", "Outboxes", "Receiver", "Reporter", "Webhook", "delivery_lines"]
