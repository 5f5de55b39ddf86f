"""Everything that Framelane draws: answers on their frames, and charts."""

from .colours import PALETTE
from .overlay import Overlay

__all__ = ["PALETTE", "Overlay"]
