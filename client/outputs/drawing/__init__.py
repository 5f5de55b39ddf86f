"""Everything that Framelane draws: answers on their frames, and charts."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import simplejpeg

from ....wire import Result
from ....wire.batch import Pixels
from .colours import PALETTE
from .overlay import Overlay, headline

if TYPE_CHECKING:
    from ...flow.records import Backdrop

__all__ = ["PALETTE", "Overlay", "draw_answer", "headline"]


def draw_answer(picture: Backdrop, result: Result) -> Pixels:
    return Overlay().draw(cast(Pixels, simplejpeg.decode_jpeg(picture.jpeg)), result, picture.size)
