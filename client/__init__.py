"""Calling a Framelane server: one request at a time, or cameras for weeks. It needs no torch."""

from .client import Client
from .http.errors import ServerError
from .stream import Stream

__all__ = ["Client", "ServerError", "Stream"]
