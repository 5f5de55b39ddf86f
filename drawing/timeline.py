"""A chart of a reply over time: its labels, segments, tracks, crossings and visits."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

import cv2
import numpy as np
from PIL.Image import Image

from ..wire import InputError, Prediction, Result
from ..wire.batch import Pixels
from ..wire.display import counted
from .colours import INK, MUTED, PALETTE, Colour, ink_on, label_colour, tint, track_colour
from .text import line_height, shortened, text_width, write

_WIDTH, _ROW, _HEAD, _FOOT, _MARGIN = 1600, 64, 132, 96, 44
_MOST_LABELS = 8
_MOST_LANES = 24
_LANES_IN_A_ROW = 2
_GRID, _BAND, _FAILED = (222, 226, 232), (246, 247, 250), (200, 40, 40)
_TITLE, _NAME, _SMALL = 29, 20, 17
# The corners of the arrowhead for a crossing in each direction.
_ARROWS = {
    "up": ((0, -1), (1, 1), (-1, 1)),
    "down": ((0, 1), (1, -1), (-1, -1)),
    "left": ((-1, 0), (1, 1), (1, -1)),
    "right": ((1, 0), (-1, 1), (-1, -1)),
}


@dataclass(frozen=True, slots=True)
class Bar:
    """Something that lasted from `start` to `end`. One with an `arrow` is a crossing."""

    start: float
    end: float
    text: str
    colour: Colour
    arrow: str | None = None


@dataclass(frozen=True, slots=True)
class Band:
    """A named part of the chart. Bars that overlap in time are in different `lanes`."""

    name: str
    note: str
    lanes: Sequence[Sequence[Bar]] = ()

    @property
    def height(self) -> int:
        return _ROW * max(1, math.ceil(min(len(self.lanes), _MOST_LANES) / _LANES_IN_A_ROW))


def is_timeline(image: Image) -> bool:
    """Whether a picture is such a chart, which has whole rows and a white top margin."""
    rows, rest = divmod(image.height - _HEAD - _FOOT, _ROW)
    is_sized = image.width == _WIDTH and rows > 0 and not rest
    return is_sized and bool(np.asarray(image.convert("L"))[:16].min() > 250)


def draw_timeline(prediction: Prediction) -> Pixels:
    """Draw a row of scores for each leading label, and under them what the summary holds."""
    results = prediction.results
    if not any(r.labels is not None or r.boxes is not None for r in results):
        message = f"{prediction.model} gave no labels or boxes to plot; use a model that does"
        raise InputError("bad_option", message)
    timed = all(result.time is not None for result in results)
    at = {float(r.time or 0) if timed else float(r.index): r for r in results}
    places = sorted(at)
    scores = [_scores(at[place]) for place in places]
    labels = _leading(scores)
    step = median(b - a for a, b in pairwise(places)) if len(places) > 1 else None
    last = max(at[places[-1]].end or 0, places[-1] + (step or 0)) if timed else places[-1] + 1
    last = min(last, prediction.source.duration or math.inf) if step else last
    if last <= places[-1]:
        last = max(places[-1] + (step or 1), 0 if step else prediction.source.duration or 0)

    bands = [Band(label, "") for label in labels or ["nothing found"]]
    bands += _summary_bands(prediction, dict(zip(labels, PALETTE, strict=False)))
    chart = _Chart(bands, places[0], last, timed)
    subject = "what happened" if prediction.summary else "labels"
    write(chart.pixels, f"{prediction.model}: {subject} over time", _MARGIN, 50, _TITLE, INK)
    failed = sum(result.error is not None for result in results)
    note = f"{len(results)} results. A bar's height is the score, and the top label's bar is solid."
    note += f" Red marks {failed} that failed." if failed else ""
    write(chart.pixels, note, _MARGIN, 92, _SMALL, MUTED)
    peak = max((score for found in scores for score in found.values()), default=1) or 1
    write(chart.pixels, f"full height = {peak:.2f}", chart.right, 92, _SMALL, MUTED, align=1)

    for (place, following), found in zip(pairwise([*places, last]), scores, strict=True):
        x1, x2 = chart.x_of(place), chart.x_of(following)
        x2 = max(x1 + 1, x2 - 2 * (x2 - x1 > 8))
        if at[place].error:
            chart.pixels[chart.bottom - 2 : chart.bottom + 6, x1:x2] = _FAILED
        for row, label in enumerate(labels):
            if label in found:
                floor = _HEAD + (row + 1) * _ROW - 4
                height = min(max(2, round(found[label] / peak * (_ROW - 8))), _ROW - 8)
                strength = 1 if found[label] == max(found.values()) else 0.35
                chart.pixels[floor - height : floor, x1:x2] = tint(PALETTE[row], strength)
    return chart.pixels


class _Chart:
    """Named bands with their bars, over an axis from `first` to `last`."""

    def __init__(self, bands: Sequence[Band], first: float, last: float, timed: bool) -> None:
        self._first, self._last = first, last
        self.bottom = _HEAD + sum(band.height for band in bands)
        self.pixels = pixels = np.full((self.bottom + _FOOT, _WIDTH, 3), 255, np.uint8)
        names = [shortened(band.name, 28) for band in bands]
        widths = [text_width(name, _NAME) for name in names]
        self.left = _MARGIN + 20 + max(*widths, *(text_width(b.note, _SMALL) for b in bands))
        self.right = _WIDTH - _MARGIN
        tops = np.cumsum([_HEAD, *(band.height for band in bands)]).tolist()
        for band, name, top in zip(bands, names, tops, strict=False):
            pixels[top + 4 : top + band.height - 4, self.left : self.right] = _BAND
            middle = top + band.height / 2
            write(pixels, name, self.left - 20, middle - 11 * bool(band.note), _NAME, INK, align=1)
            write(pixels, band.note, self.left - 20, middle + 13, _SMALL, MUTED, align=1)
        for tick in _ticks(first, last, whole=not timed):
            x = self.x_of(tick)
            pixels[_HEAD : self.bottom + 8, x] = _GRID
            write(pixels, f"{tick:.10g}", x, self.bottom + 28, _SMALL, MUTED, align=0.5)
        axis, middle = "seconds" if timed else "frame", (self.left + self.right) / 2
        write(pixels, axis, middle, self.bottom + 64, _SMALL, MUTED, align=0.5)
        for band, top in zip(bands, tops, strict=False):
            edges = np.linspace(top + 4, top + band.height - 4, len(band.lanes) + 1).round()
            for lane, (y1, y2) in zip(band.lanes, pairwise(map(int, edges)), strict=True):
                for bar in lane:
                    self._draw_bar(bar, y1, max(y1 + 1, y2 - 2))

    def x_of(self, place: float) -> int:
        share = min(max((place - self._first) / (self._last - self._first), 0), 1)
        return round(self.left + share * (self.right - self.left))

    def _draw_bar(self, bar: Bar, y1: int, y2: int) -> None:
        x1, x2, middle = self.x_of(bar.start), self.x_of(bar.end), (y1 + y2) // 2
        if bar.arrow:
            corners = np.array(_ARROWS[bar.arrow], np.int32) * 10 + (x1, middle)
            cv2.fillConvexPoly(self.pixels, corners.astype(np.int32), bar.colour, cv2.LINE_AA)
            return
        self.pixels[y1:y2, x1 : max(x1 + 2, x2 - 1)] = bar.colour
        for text in (bar.text, bar.text.partition(" ")[0]):
            if text_width(text, _SMALL) + 10 <= x2 - x1 and line_height(_SMALL) <= y2 - y1:
                write(self.pixels, text, x1 + 5, middle, _SMALL, ink_on(bar.colour))
                break


def _summary_bands(prediction: Prediction, colours: dict[str, Colour]) -> Iterator[Band]:
    summary = prediction.summary or {}
    events = [event for result in prediction.results for event in result.events]
    if "segments" in summary:
        bars = []
        for found in summary["segments"]:
            label = str(found["label"])
            colour = colours.get(label, label_colour(label))
            bars.append(Bar(found["start"], found["end"], shortened(label, 40), colour))
        yield Band("segments", f"{len(bars)} in all", [bars])
    if "tracks" in summary:
        bars = [_bar(t, t["start"], t["end"], t["label"]) for t in summary["tracks"]]
        yield Band("tracks", f"{len(bars)} in all", _lanes(bars))
    for name, counts in summary.get("lines", {}).items():
        crossings = [e for e in events if e["type"] == "cross" and e["line"] == name]
        lanes = [
            [
                Bar(e["time"], e["time"], "", track_colour(e["id"]), direction)
                for e in crossings
                if e["direction"] == direction
            ]
            for direction in counts
        ]
        yield Band(f"line {name}", ", ".join(f"{n} {way}" for way, n in counts.items()), lanes)
    for name, total in summary.get("zones", {}).items():
        visits = [e for e in events if e["type"] == "leave" and e["zone"] == name]
        bars = [
            _bar(e, e["time"] - e["seconds"], e["time"], f"{e['seconds']:.1f} s") for e in visits
        ]
        note = f"{counted(total['visits'], 'visit')}, {total['seconds']:.1f} s"
        yield Band(f"zone {name}", note, _lanes(bars))


def _bar(track: dict[str, Any], start: float, end: float, text: object) -> Bar:
    return Bar(start, end, f"#{track['id']} {shortened(str(text), 40)}", track_colour(track["id"]))


def _lanes(bars: Sequence[Bar]) -> list[list[Bar]]:
    """Put each bar into the first lane that is free when it starts."""
    lanes: list[list[Bar]] = []
    for bar in sorted(bars, key=lambda bar: bar.start):
        if free := next((lane for lane in lanes if lane[-1].end < bar.start), None):
            free.append(bar)
        else:
            lanes.append([bar])
    return lanes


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
    kept = sorted(sums, key=lambda label: (-leads[label], -sums[label]))[:_MOST_LABELS]
    return sorted(kept, key=lambda label: first.get(label, len(scores)))


def _ticks(first: float, last: float, *, whole: bool) -> list[float]:
    rough = max((last - first) / 14, 1 if whole else 1e-6)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [n * step for n in range(math.ceil(first / step), math.floor(last / step) + 1)]
