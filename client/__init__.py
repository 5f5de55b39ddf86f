"""Calling a Framelane server: one request at a time, or cameras for weeks. It needs no torch."""

from .async_client import AsyncClient
from .async_stream import AsyncStream
from .client import Client
from .http.errors import ServerError
from .stream import Stream

__all__ = ["AsyncClient", "AsyncStream", "Client", "ServerError", "Stream"]
