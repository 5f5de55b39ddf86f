"""A contact sheet: frames in a grid, each over its caption."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..wire.batch import Pixels
from .colours import INK
from .text import line_height, write

_GAP, _TEXT, _TITLE = 12, 14, 22


def contact_sheet(
    tiles: Sequence[tuple[Pixels, Sequence[str]]], columns: int, title: str = "", width: int = 0
) -> Pixels:
    """Lay out pictures, each with its lines of text. `width` is the least room for each."""
    line, head = line_height(_TEXT), 2 * line_height(_TITLE) if title else _GAP
    height = max(tile.shape[0] for tile, _ in tiles)
    down = height + line * max(len(caption) for _, caption in tiles) + _GAP
    across = max(width, *(tile.shape[1] for tile, _ in tiles)) + _GAP
    rows = math.ceil(len(tiles) / columns)
    sheet = np.full((head + rows * down, _GAP + columns * across, 3), 255, np.uint8)
    write(sheet, title, _GAP, head / 2, _TITLE, INK)
    for number, (tile, caption) in enumerate(tiles):
        cell = sheet[head + number // columns * down :, _GAP + number % columns * across :]
        cell[height - tile.shape[0] : height, : tile.shape[1]] = tile
        for row, text in enumerate(caption):
            write(cell[:, :across], text, 0, height + (row + 0.6) * line, _TEXT, INK)
    return sheet
