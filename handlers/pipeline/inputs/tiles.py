"""Cutting a large frame into overlapping tiles, and merging the boxes found in them.

A detector scales a frame down to its input, and so loses small objects. Each tile is therefore
looked at by itself, besides the whole frame. One object may then be found several times, whole or
cut by a tile's edge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....media import Frame
from ....media.geometry import map_box
from ....wire import InputError
from ....wire.results import Rectangle
from ..workflow_results import Fields

Floats = NDArray[np.floating[Any]]

_OVERLAP = 0.2
_MOST_TILES = 400
# A box that ends within this share of a tile's side from its edge may go on beyond it.
_EDGE = 0.015
# The overlap at which two boxes are one object: with the same label, and with different ones.
_SAME, _SAME_DESPITE_LABEL = 0.45, 0.7


def cut_tiles(frame: Frame, side: int | None) -> list[Frame]:
    """Tiles of `side` source pixels that cover the frame, or none if one would hold all of it."""
    if side is None:
        return []
    height, width, _ = frame.pixels.shape
    x1, y1, x2, y2 = frame.region
    rows = _spans(height, side * height / max(abs(y2 - y1), 1))
    columns = _spans(width, side * width / max(abs(x2 - x1), 1))
    count = len(rows) * len(columns)
    if count > _MOST_TILES:
        message = f"tile={side} cuts a frame into {count} tiles, and the most is {_MOST_TILES}"
        raise InputError("bad_option", f"{message}; use larger tiles")
    return [
        replace(
            frame,
            pixels=frame.pixels[top:bottom, left:right],
            region=map_box((left, top, right, bottom), (height, width), frame.region),
        )
        for top, bottom in (rows if count > 1 else ())
        for left, right in columns
    ]


def _spans(length: int, side: float) -> list[tuple[int, int]]:
    step = max(1, min(length, round(side)))
    count = math.ceil((length - step) / (step * (1 - _OVERLAP))) + 1
    return [
        (int(start), int(start) + step) for start in np.linspace(0, length - step, count).round()
    ]


def merge_tiles(found: Sequence[list[Fields]], regions: Sequence[Rectangle]) -> list[Fields]:
    """One box for each object, best first.

    `found` has the boxes from each of `regions`: first the whole frame, and then its tiles.
    """
    boxes = [box for some in found for box in some]
    if not boxes:
        return []
    views = np.sort(np.reshape(regions, (-1, 2, 2)), axis=1).reshape(-1, 4).astype(float)
    view_of = np.repeat(np.arange(len(found)), [len(some) for some in found])
    corners = np.array([box["box"] for box in boxes], float)
    labels = np.unique([str(box["label"]) for box in boxes], return_inverse=True)[1]
    cuts = _cut_sides(corners, views[view_of], views[0])
    is_cut = np.asarray(cuts.any(1))
    # A piece is dropped if another tile shows more of its object, since that tile knows better.
    kept = [
        n for n in range(len(boxes)) if not (is_cut[n] and _seen_better(corners[n], cuts[n], views))
    ]
    order = np.array(sorted(kept, key=lambda n: (bool(is_cut[n]), -boxes[n]["score"])), np.intp)
    corners, labels, view_of, is_cut = corners[order], labels[order], view_of[order], is_cut[order]
    merged, free = [], np.ones(len(order), bool)
    for first in range(len(order)):
        if not free[first]:
            continue
        free[first], group = False, [first]
        for member in group:  # it grows, since a large object's pieces reach one another in a chain
            match = _overlap(corners[member], views[view_of[member]], corners, views[view_of])
            least = np.where(labels == labels[member], _SAME, _SAME_DESPITE_LABEL)
            close = np.flatnonzero(free & (match >= least))
            for other in close[np.argsort(-match[close])]:
                # Two boxes from one view are two objects: the detector has told them apart.
                if view_of[other] not in view_of[group]:
                    free[other] = False
                    group.append(other)
        pieces = [boxes[n] for n in order[group]]
        merged.append(_joined(pieces) if is_cut[first] else pieces[0])
    return sorted(merged, key=lambda box: -box["score"])


def _cut_sides(corners: Floats, views: Floats, frame: Floats) -> NDArray[np.bool_]:
    """For each side of each box, whether it lies on an edge of its view that is not the frame's."""
    margin = _EDGE * np.tile(views[..., 2:] - views[..., :2], 2)
    cuts: NDArray[np.bool_] = (np.abs(corners - views) <= margin) & (np.abs(views - frame) > 0.5)
    return cuts


def _seen_better(box: Floats, cuts: NDArray[np.bool_], views: Floats) -> bool:
    tiles = views[1:]
    holds = (tiles[:, :2] <= box[:2]).all(1) & (tiles[:, 2:] >= box[2:]).all(1)
    theirs = _cut_sides(box, tiles[holds], views[0])
    return bool(((theirs <= cuts).all(1) & (theirs.sum(1) < cuts.sum())).any())


def _overlap(box: Floats, view: Floats, others: Floats, their_views: Floats) -> Floats:
    """The IoU of `box` with each of `others`, within the part of the frame that both views show."""
    shared = _intersection(view, their_views)
    ours, theirs = _intersection(box, shared), _intersection(others, shared)
    both = _area(_intersection(ours, theirs))
    overlap: Floats = both / np.maximum(_area(ours) + _area(theirs) - both, 1e-9)
    return overlap


def _intersection(a: Floats, b: Floats) -> Floats:
    return np.concatenate([np.maximum(a, b)[..., :2], np.minimum(a, b)[..., 2:]], -1)


def _area(boxes: Floats) -> Floats:
    area: Floats = np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)
    return area


def _joined(pieces: list[Fields]) -> Fields:
    """The box around the pieces of an object that no view showed whole."""
    corners = np.array([piece["box"] for piece in pieces])
    whole = pieces[0] | {"box": [*corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist()]}
    if "polygons" in whole:
        whole["polygons"] = [outline for piece in pieces for outline in piece.get("polygons", ())]
    return whole
