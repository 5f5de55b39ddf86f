"""A picture of a video's labels over time."""

from __future__ import annotations

import math
import os
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from ...wire import InputError, Prediction, Result
from ...wire.batch import Pixels
from .drawing import PALETTE, Colour, text_width, write
from .saving import OutputFile, OutputFiles

_WIDTH, _ROW, _HEAD, _FOOT, _MARGIN = 1600, 64, 132, 96, 44
_MOST_ROWS = 8
_INK, _MUTED, _GRID, _BAND = (32, 36, 44), (110, 118, 132), (222, 226, 232), (246, 247, 250)
_FAILED = (200, 40, 40)
_TEXT = 0.7


def plan_plot(path: str | os.PathLike[str], outputs: OutputFiles) -> OutputFile:
    """Add a plot to a run's outputs, so that a wrong path is found before the work is done."""
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError("bad_option", f"the plot is {path}, but must end in .png, .jpg or .webp")
    return outputs.add(path, "the plot", is_own=_is_plot)


def plot_timeline(prediction: Prediction, path: str | os.PathLike[str] | OutputFile) -> None:
    """Draw a row for each leading label, with a bar of its score at each answered frame.

    Args:
        prediction: The answers to draw.
        path: A .png, .jpg or .webp file, or what `plan_plot` gave.
    """
    file = path if isinstance(path, OutputFile) else plan_plot(path, OutputFiles())
    pixels = cv2.cvtColor(_draw(prediction), cv2.COLOR_RGB2BGR)
    file.write(cv2.imencode(file.path.suffix.lower(), pixels)[1].tobytes())


def _is_plot(path: Path) -> bool:
    """A plot has one of a few sizes, and a white margin above its title."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    sizes = [(_HEAD + rows * _ROW + _FOOT, _WIDTH) for rows in range(1, _MOST_ROWS + 1)]
    return pixels is not None and pixels.shape in sizes and bool(pixels[:16].min() > 250)


def _draw(prediction: Prediction) -> Pixels:
    results = prediction.results
    timed = all(result.time is not None for result in results)
    at = {float(r.time or 0) if timed else float(r.index): r for r in results}
    places = sorted(at)
    scores = [_scores(at[place]) for place in places]
    if not any(r.labels is not None or r.boxes is not None for r in results):
        message = f"{prediction.model} gave no labels or boxes to plot; use a model that does"
        raise InputError("bad_option", message)
    labels = _leading(scores)
    step = median(b - a for a, b in pairwise(places)) if len(places) > 1 else None
    last = max(at[places[-1]].end or 0, places[-1] + (step or 0)) if timed else places[-1] + 1
    last = min(last, prediction.source.duration or math.inf) if step else last
    if last <= places[-1]:
        last = max(places[-1] + (step or 1), 0 if step else prediction.source.duration or 0)
    edges, rows = [*places, last], max(len(labels), 1)

    pixels = np.full((_HEAD + rows * _ROW + _FOOT, _WIDTH, 3), 255, np.uint8)
    names = [_short(label) for label in labels] or ["nothing found"]
    left = _MARGIN + 20 + max(text_width(name, _TEXT) for name in names)
    right, bottom = _WIDTH - _MARGIN, _HEAD + rows * _ROW

    def x_of(place: float) -> int:
        return round(left + (place - edges[0]) / (last - edges[0]) * (right - left))

    write(pixels, f"{prediction.model}: labels over time", _MARGIN, 60, 1.05, _INK)
    failed = sum(result.error is not None for result in results)
    note = f"{len(results)} results. A bar's height is the score, and the top label's bar is solid."
    note += f" Red marks {failed} that failed." if failed else ""
    write(pixels, note, _MARGIN, 98, 0.62, _MUTED)
    for row, name in enumerate(names):
        top = _HEAD + row * _ROW
        pixels[top + 4 : top + _ROW - 4, left:right] = _BAND
        write(pixels, name, left - 20 - text_width(name, _TEXT), top + _ROW / 2 + 8, _TEXT, _INK)
    for tick in _ticks(edges[0], last, whole=not timed):
        pixels[_HEAD : bottom + 8, x_of(tick)] = _GRID
        text = f"{tick:.10g}"
        write(pixels, text, x_of(tick) - text_width(text, 0.62) / 2, bottom + 34, 0.62, _MUTED)
    axis = "seconds" if timed else "frame"
    write(pixels, axis, (left + right - text_width(axis, 0.62)) / 2, bottom + 70, 0.62, _MUTED)

    peak = max((score for found in scores for score in found.values()), default=1) or 1
    scale_note = f"full height = {peak:.2f}"
    write(pixels, scale_note, right - text_width(scale_note, 0.62), 98, 0.62, _MUTED)
    for (place, following), found in zip(pairwise(edges), scores, strict=True):
        x1, x2 = x_of(place), x_of(following)
        x2 = max(x1 + 1, x2 - 2 * (x2 - x1 > 8))
        if at[place].error:
            pixels[bottom - 2 : bottom + 6, x1:x2] = _FAILED
        for row, label in enumerate(labels):
            if label in found:
                floor, colour = _HEAD + (row + 1) * _ROW - 4, PALETTE[row]
                height = max(2, round(found[label] / peak * (_ROW - 8)))
                leads = found[label] == max(found.values())
                pixels[floor - height : floor, x1:x2] = colour if leads else _pale(colour)
    return pixels


def _scores(result: Result) -> dict[str, float]:
    scores: dict[str, float] = {}
    pairs = [(label.label, label.score) for label in result.labels or ()]
    for label, score in pairs + [(box.label, box.score) for box in result.boxes or ()]:
        scores[str(label)] = max(score, scores.get(str(label), 0))
    return scores


def _leading(scores: list[dict[str, float]]) -> list[str]:
    """Those that lead most, then those that score most, in the order in which they first lead."""
    leads, sums = Counter[str](), dict[str, float]()
    first: dict[str, int] = {}
    for place, found in enumerate(scores):
        for label, score in found.items():
            sums[label] = sums.get(label, 0) + score
        if found:
            leader = max(found, key=found.__getitem__)
            leads[leader] += 1
            first.setdefault(leader, place)
    kept = sorted(sums, key=lambda label: (-leads[label], -sums[label]))[:_MOST_ROWS]
    return sorted(kept, key=lambda label: first.get(label, len(scores)))


def _short(label: str) -> str:
    """ImageNet's labels list their synonyms, of which the first will do."""
    name = label.partition(", ")[0] if len(label) > 28 else label
    return name if len(name) <= 28 else f"{name[:26]}..."


def _ticks(first: float, last: float, *, whole: bool) -> list[float]:
    rough = max((last - first) / 14, 1 if whole else 1e-6)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [n * step for n in range(math.ceil(first / step), math.floor(last / step) + 1)]


def _pale(colour: Colour) -> Colour:
    red, green, blue = (round(0.35 * part + 0.65 * 255) for part in colour)
    return red, green, blue
