"""Everything that Framelane draws: answers on their frames, and charts."""

from .colours import PALETTE
from .overlay import Overlay, headline

__all__ = ["PALETTE", "Overlay", "headline"]
