"""Following the visits to a camera's zones from their `enter` to their `leave`.

The zones stage says only when a track's visit starts and ends. An alert also needs to know how long
one has lasted so far, that a parked car with a new track is no new arrival, and that the next
person to stand in the same place is one.
"""

from .tracker import VisitTracker
from .visit import Visit

__all__ = ["Visit", "VisitTracker"]
