"""`watch --port`: one page for all cameras, with the stored events, health and metrics."""

from .port import serving

__all__ = ["serving"]
