"""Stages: the work that spans frames, run alike on the server and in the client, with no torch."""

from .stage import Stage

__all__ = ["Stage"]
