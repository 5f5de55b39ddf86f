"""Stages: the work that spans frames, run alike on the server and in the client, with no torch."""

from .factory import stages_for as stages_for
from .replay import analyse
from .stage import Chain as Chain
from .stage import Stage
from .tracking.tracker import Tracker

__all__ = ["Stage", "Tracker", "analyse"]
