"""A contact sheet: the best frame of each hit, with where it is."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..client.outputs.images import IMAGE_FORMATS, is_made_by, write_image
from ..common.output_files import OutputFile, OutputFiles
from ..drawing.colours import INK, WHITE
from ..drawing.text import line_height, shortened, write
from ..media import decode
from ..media.images.decoding import resize
from ..wire import InputError
from .moments import Hit

_COLUMNS, _HEIGHT, _WIDTH, _GAP, _TEXT = 4, 216, 384, 16, 16
_MAKER = "framelane search"


def plan_sheet(path: Path, outputs: OutputFiles) -> OutputFile:
    """Add a sheet to a run's outputs, so that a wrong path is found before the work is done."""
    if path.suffix.lower() not in IMAGE_FORMATS:
        raise InputError("bad_option", f"--sheet is {path}, but must end in .png, .jpg or .webp")
    return outputs.add(path, "--sheet", is_own=partial(is_made_by, _MAKER))


def write_sheet(file: OutputFile, title: str, hits: Sequence[Hit]) -> None:
    line, columns = line_height(_TEXT), min(_COLUMNS, len(hits))
    head, down, across = 2 * line + _GAP, _HEIGHT + 2 * line + _GAP, _WIDTH + _GAP
    sheet = np.empty((head + down * -(-len(hits) // columns), _GAP + across * columns, 3), np.uint8)
    sheet[:] = WHITE
    write(sheet, title, _GAP, head / 2, 22, INK)
    for place, hit in enumerate(hits):
        top, left = head + down * (place // columns), _GAP + across * (place % columns)
        frame = decode(hit.source, indices=[hit.index]).frames[0]
        scale = min(_HEIGHT / frame.shape[0], _WIDTH / frame.shape[1])
        height, width = (max(1, round(side * scale)) for side in frame.shape[:2])
        y, x = top + (_HEIGHT - height) // 2, left + (_WIDTH - width) // 2
        sheet[top : top + _HEIGHT, left : left + _WIDTH] = INK
        sheet[y : y + height, x : x + width] = resize(frame, (height, width))
        name = f"{place + 1}. {shortened(hit.source.name, 38)}"
        when = (
            f"{hit.start:.1f} to {hit.end:.1f} s, best at {hit.time:.1f} s, score {hit.score:.3f}"
        )
        for row, text in enumerate((name, when)):
            write(sheet, text, left, top + _HEIGHT + (row + 0.6) * line, _TEXT - 2 * row, INK)
    write_image(file, sheet, _MAKER, quality=90)
