"""A table of counts as a picture, such as a confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..wire.batch import Pixels
from .colours import INK, WHITE, tint
from .text import shortened, text_width, write

_FULL, _EMPTY = (10, 70, 140), (244, 244, 244)
_TITLE = 15


def draw_matrix(
    titles: Sequence[str], rows: Sequence[str], columns: Sequence[str], counts: NDArray[np.int64]
) -> Pixels:
    """Draw a cell for each count, whose shade is its share of its row.

    Args:
        titles: The lines of text above the table.
        rows: The name of each row.
        columns: The name of each column.
        counts: The numbers, with at least one above zero in each row.
    """
    cell, size = (56, 15) if len(columns) <= 16 else (28, 11)
    rows, columns = ([shortened(name, 26) for name in names] for names in (rows, columns))
    left, below = (max(text_width(name, size) for name in names) + 24 for names in (rows, columns))
    top, height, width = 20 + 26 * len(titles), len(rows) * cell, len(columns) * cell
    across = max(left + width, *(text_width(line, _TITLE) + 16 for line in titles)) + 16
    pixels = np.full((top + height + below, across, 3), 255, np.uint8)
    for number, line in enumerate(titles):
        write(pixels, line, 16, 22 + 26 * number, _TITLE, INK)
    for (row, column), count in np.ndenumerate(counts):
        share = count / counts[row].sum()
        x, y = left + column * cell, top + row * cell
        # The square root keeps rare mistakes visible.
        pixels[y : y + cell - 1, x : x + cell - 1] = tint(_FULL, share**0.5, _EMPTY)
        if count:
            fitting = min(size, size * (cell - 4) // text_width(str(count), size))
            ink = WHITE if share > 0.35 else INK
            write(pixels, str(count), x + cell / 2, y + cell / 2, fitting, ink, align=0.5)
    for row, name in enumerate(rows):
        write(pixels, name, left - 8, top + (row + 0.5) * cell, size, INK, align=1)
    strip = np.full((width, below, 3), 255, np.uint8)
    for column, name in enumerate(columns):
        write(strip, name, below - 8, (column + 0.5) * cell, size, INK, align=1)
    pixels[top + height :, left : left + width] = np.rot90(strip)
    return pixels
