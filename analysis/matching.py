"""Which box of a frame continues which track, and which boxes are no object of their own."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .motion import Floats, Motion, surprise
from .track import TrackState

Flags = NDArray[np.bool_]

# Boxes with different labels and this intersection over union are one object.
SAME_OBJECT = 0.6
# A box with this share of its area under a stronger one may be just a part of that object.
COVERED = 0.3
# A box may be a lost object if this share of it is inside the box in which that object stood...
AT_SPOT = 0.75
# ...and it fills this share of that box. The rest may still be hidden.
IN_SIGHT = 0.25

# The rest are costs, in the units of `surprise`. A pair that costs more than this is no match.
MOST_COST = -1.5
# The cost of a label that the track has never had. Detectors change their minds, so it is small.
NEW_LABEL = 1.0
# An object that was in the last result is probably in this one, even if it has moved unexpectedly.
# That is allowed for when its speed is not known yet, and for each second between the results.
LEEWAY = 3.5
# The cost of supposing that an object has changed course between results half a second apart.
# It is higher when they are closer together, and nothing when they are a second apart.
SWERVE = 1.0


def overlaps(corners: Floats, labels: list[str]) -> tuple[Flags, Flags]:
    """For boxes in falling order of score: which double a stronger box, and which lie under one."""
    shared = _shared(corners, corners)
    area = shared.diagonal()
    # A double is covered too, so only these few pairs need a closer look.
    rows, columns = np.nonzero(shared > COVERED * area)
    doubles, covered = np.zeros((2, len(corners)), bool)
    for stronger, weaker in zip(rows.tolist(), columns.tolist(), strict=True):
        if stronger < weaker:
            covered[weaker] = True
            both = shared[stronger, weaker]
            if both > SAME_OBJECT * (area[stronger] + area[weaker] - both):
                doubles[weaker] |= labels[stronger] != labels[weaker]
    return doubles, covered


def match(
    tracks: list[TrackState], shapes: Floats, labels: list[str], step: float
) -> list[TrackState | None]:
    """The track that each box continues, if any.

    Tracks with an id choose first, then those with none yet, and then the lost ones. So a car that
    drives into a space is not taken for the one that stood there before.

    Args:
        tracks: The tracks, advanced to this result.
        shapes: A row for each box.
        labels: Each box's label.
        step: The seconds by which the tracks were advanced.
    """
    matches: list[TrackState | None] = [None] * len(shapes)
    if not tracks or not matches:
        return matches
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    unheard = np.array([label not in track.votes for track in tracks for label in codes])
    is_new_label = unheard.reshape(len(tracks), -1)[:, [codes[label] for label in labels]]
    leeway = [0.0 if t.misses > 1 else 1.0 if t.sightings == 1 else step for t in tracks]
    cost = surprise([track.motion for track in tracks], shapes)
    cost += NEW_LABEL * is_new_label - LEEWAY * np.array(leeway)[:, None]

    is_lost = np.array([track.is_lost for track in tracks])
    if is_lost.any():
        spots = np.array([track.spot for track in tracks if track.is_lost])
        is_back = _at_spot(spots, shapes, is_new_label[is_lost])
        cost[is_lost] = np.where(is_back, np.minimum(cost[is_lost], MOST_COST - 1), MOST_COST + 1)

    has_id = np.array([track.id is not None for track in tracks])
    is_first = has_id & ~is_lost
    free = list(range(len(shapes)))
    for turn in is_first, ~has_id & ~is_lost, is_lost:
        if free and (rows := np.flatnonzero(turn).tolist()):
            for row, column in _pairs(cost[turn][:, free]):
                matches[free[column]] = tracks[rows[row]]
            free = [column for column in free if matches[column] is None]
    if not free or step == 0:
        return matches

    # An object that has just vanished may have swerved. Its speed is then learned afresh.
    taken = set(matches)
    left = [
        row for row, t in enumerate(tracks) if is_first[row] and t.misses == 1 and t not in taken
    ]
    if left:
        fresh = [Motion(tracks[row].shape) for row in left]
        for motion in fresh:
            motion.advance(step)
        cost = surprise(fresh, shapes[free]) + NEW_LABEL * is_new_label[left][:, free]
        cost += SWERVE * (1 / step - 1)
        for row, column in _pairs(cost):
            matches[free[column]] = swerved = tracks[left[row]]
            swerved.motion = fresh[row]
    return matches


def _pairs(cost: Floats) -> list[tuple[int, int]]:
    """The rows and columns of the pairing that is likeliest as a whole."""
    import lap  # here, so that a model that is never asked to track does not need it

    # A pair that costs too much gains nothing, which is the same as leaving both unmatched.
    gain = np.maximum(MOST_COST - cost, 0)
    if not gain.any():
        return []
    _, columns, _ = lap.lapjv(gain.max() - gain, extend_cost=True)
    pairs = enumerate(columns.tolist())
    return [(row, column) for row, column in pairs if column >= 0 and gain[row, column] > 0]


def _at_spot(spots: Floats, shapes: Floats, is_new_label: Flags) -> Flags:
    """Whether each box (a column) may be the object that stood at each spot (a row).

    A box with another label must fill the spot, or it is more likely something in front of it.
    """
    shared = _shared(_corners(spots), _corners(shapes))
    inside = shared / np.exp(shapes[:, 2] + shapes[:, 3])
    filled = shared / np.exp(spots[:, 2:3] + spots[:, 3:4])
    is_back: Flags = (inside >= AT_SPOT) & (filled >= np.where(is_new_label, AT_SPOT, IN_SIGHT))
    return is_back


def _corners(shapes: Floats) -> Floats:
    half = np.exp(shapes[:, 2:]) / 2
    return np.hstack([shapes[:, :2] - half, shapes[:, :2] + half])


def _shared(rows: Floats, columns: Floats) -> Floats:
    """The area that each pair of boxes has in common."""
    x1, y1, x2, y2 = rows.T[:, :, None]
    wide = np.minimum(x2, columns[:, 2]) - np.maximum(x1, columns[:, 0])
    tall = np.minimum(y2, columns[:, 3]) - np.maximum(y1, columns[:, 1])
    area: Floats = np.maximum(wide, 0) * np.maximum(tall, 0)
    return area
