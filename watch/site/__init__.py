"""`watch --port`: one page for all cameras, with the stored events, health and metrics."""

from .port import SiteSettings, serving

__all__ = ["SiteSettings", "serving"]
