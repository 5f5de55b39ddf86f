"""Clips of the seconds around an event, cut from the camera's own packets."""

from .maker import ClipMaker
from .recorder import ClipRecorder

__all__ = ["ClipMaker", "ClipRecorder"]
