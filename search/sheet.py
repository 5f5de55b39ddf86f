"""A contact sheet: the best frame of each hit, with where it is."""

from __future__ import annotations

from collections.abc import Sequence

from ..drawing.sheet import contact_sheet
from ..drawing.text import shortened
from ..media import decode
from ..media.images.decoding import resize
from ..wire.batch import Pixels
from .moments import Hit

MAKER = "framelane search"
_COLUMNS, _HEIGHT, _WIDTH = 4, 216, 384


def draw_hits(title: str, hits: Sequence[Hit]) -> Pixels:
    tiles = []
    for place, hit in enumerate(hits, 1):
        frame = decode(hit.source, indices=[hit.index]).frames[0]
        scale = min(_HEIGHT / frame.shape[0], _WIDTH / frame.shape[1])
        height, width = (max(1, round(side * scale)) for side in frame.shape[:2])
        name = f"{place}. {shortened(hit.source.name, 38)}"
        when = f"{hit.start:.1f} to {hit.end:.1f} s, best at {hit.time:.1f} s"
        tiles.append((resize(frame, (height, width)), [name, f"{when}, score {hit.score:.3f}"]))
    return contact_sheet(tiles, min(_COLUMNS, len(hits)), title, _WIDTH)
