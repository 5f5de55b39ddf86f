"""Which box of a frame continues which track."""

from __future__ import annotations

import numpy as np

from .boxes import Flags, Floats, Places, centres, cut_edges, shared_areas, sizes
from .motion import SPEED, Motion
from .track import BRIEF_SECONDS, TrackState

# A box may be a lost object if this share of it is inside the box in which that object stood...
AT_SPOT = 0.75
# ...and it fills this share of that box. The rest may still be hidden.
IN_SIGHT = 0.25

# An object that changes course is taken to have moved by at least this many sizes, give or take.
JOLT = 0.6
# One that was seen once may have leapt this many, give or take, up to a speed in sizes a second.
LEAP, TOP_SPEED = 2.0, 20.0

# The rest are costs, in the units of `Motion.surprise`. A pair that costs more is no match.
MOST_COST = -0.75
# The cost of a label that the track has never had. Detectors change their minds, so it is small.
NEW_LABEL = 1.5
# An object that was in the last result is probably in this one, even if it has moved unexpectedly.
# That is allowed for when its speed is not known yet, and for each second between the results.
LEEWAY = 3.0
# The same for one that must have leapt.
LEAP_LEEWAY = 2.5
# What a track with an id gains over one with none, where both may have a box.
SENIORITY = 1.5
# The cost of supposing that an object has changed course.
SWERVE = 2.0


class Association:
    """Pairs one frame's boxes with tracks, the likeliest explanations first, and moves the tracks.

    Args:
        tracks: The tracks, each with this result counted among its misses.
        motion: Their motion, advanced to this result. It takes in the boxes that are paired.
        boxes: The corners of the boxes.
        labels: Each box's label.
        frame: The corners of the frame.

    Attributes:
        rows: For each box, the place of its track in `tracks`, or -1.
        cut: Which edges of each box are on the frame's border.
        boxes: The boxes, with any edge that an obstacle hides put where it is thought to be.
        leapt: The places of the tracks that were seen once, and got a box far from there.
    """

    def __init__(
        self,
        tracks: list[TrackState],
        motion: Motion,
        boxes: Floats,
        labels: list[str],
        frame: Floats,
    ) -> None:
        self._tracks, self._motion, self.boxes, self._frame = tracks, motion, boxes.copy(), frame
        self.rows: Places = np.full(len(boxes), -1)
        self.cut = cut_edges(boxes, frame)
        self.leapt: set[int] = set()
        self._was_missed = np.zeros(len(tracks), bool)
        self._hidden = np.zeros_like(self.cut)
        codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        self._labels = np.array([codes[label] for label in labels])
        unheard = [label not in track.votes for track in tracks for label in codes]
        self._is_new_label = np.array(unheard, bool).reshape(len(tracks), len(codes))

    def run(self, is_lost: Flags, now: float, step: float) -> None:
        """Pair them. `step` is the seconds by which the tracks were advanced to `now`.

        Lost tracks choose after the others, so a car that drives into a space is not taken for the
        one that stood there before.
        """
        if not self._tracks:
            return
        facts = [(t.misses, t.sightings, t.id or 0, now - t.end) for t in self._tracks]
        misses, sightings, ids, unseen = np.array(facts).T
        self._was_missed, is_new = misses > 1, sightings == 1
        costs = -LEEWAY * np.where(is_new, 1, step) * ~self._was_missed
        costs[is_lost] = np.inf
        self._pair(np.arange(len(costs)), self._motion, costs, SENIORITY * (ids > 0))
        seconds = np.where(self._was_missed, np.minimum(np.maximum(unseen, step), 1), step)
        if step and len(columns := np.flatnonzero((self.rows >= 0) & is_new[self.rows])):
            self._allow_for_speed(columns, seconds[self.rows[columns]])
        if len(rows := self._unpaired(is_lost)):
            self._find_at_spots(rows)
        is_recent = ~self._was_missed | (is_new & (unseen < BRIEF_SECONDS))
        if step and len(rows := self._unpaired(is_recent & ~is_lost)):
            self._find_off_course(rows, is_new[rows], seconds[rows])

        columns = np.flatnonzero(self.rows >= 0)
        found, cut, hidden = self.boxes[columns], self.cut[columns], self._hidden[columns]
        seen = self._motion[self.rows[columns]]
        seen.correct(found, cut, hidden)
        self._motion[self.rows[columns]] = seen
        self.boxes[columns] = np.where(hidden & ~cut, seen.boxes, found)

    def _unpaired(self, among: Flags) -> Places:
        """The places of those tracks that have no box yet, while there is a box to be had."""
        is_free = among & (self.rows < 0).any()
        is_free[self.rows[self.rows >= 0]] = False
        return np.flatnonzero(is_free)

    def _pair(self, rows: Places, motion: Motion, costs: Floats, bonus: Floats) -> Places:
        """Give free boxes to the tracks at `rows`, and return which of those got one."""
        free = np.flatnonzero(self.rows < 0)
        near, columns = motion.near(self.boxes[free])
        columns = free[columns]
        cost, hidden = motion.surprise(
            near, self.boxes[columns], self.cut[columns], self._was_missed[rows]
        )
        cost += costs[near] + NEW_LABEL * self._is_new_label[rows[near], self._labels[columns]]
        likely = np.flatnonzero(cost < MOST_COST)
        gains = (MOST_COST - cost + bonus[near])[likely]
        chosen = likely[_assign(near[likely], columns[likely], gains)]
        self.rows[columns[chosen]] = rows[near[chosen]]
        self._hidden[columns[chosen]] = hidden[chosen]
        return near[chosen]

    def _allow_for_speed(self, columns: Places, seconds: Floats) -> None:
        """Let the filters believe a second box that shows a higher speed than was expected."""
        rows = self.rows[columns]
        first = self._motion.boxes[rows]
        moved = np.linalg.norm(centres(self.boxes[columns]) - centres(first), axis=1)
        speed = np.minimum(moved / sizes(first) / seconds, TOP_SPEED)
        if (is_fast := speed > SPEED).any():
            rows = rows[is_fast]
            self._motion[rows] = self._afresh(rows, speed[is_fast], seconds[is_fast])

    def _afresh(self, rows: Places, speed: Floats, seconds: Floats) -> Motion:
        """Filters that know only these tracks' last boxes, advanced by the seconds since then."""
        last = np.array([self._tracks[row].box.box for row in rows], float)
        fresh = Motion.at(last, cut_edges(last, self._frame), speed)
        for each in set(seconds.tolist()):
            some = fresh[seconds == each]
            some.advance(each)
            fresh[seconds == each] = some
        return fresh

    def _find_at_spots(self, rows: Places) -> None:
        """Look for lost objects where they stood.

        A box with another label must fill the spot, or it is more likely something in front of it.
        """
        free = np.flatnonzero(self.rows < 0)
        spots, boxes = self._motion.boxes[rows], self.boxes[free]
        shared = shared_areas(spots, boxes)
        filled = shared / sizes(spots)[:, None] ** 2
        least = np.where(self._is_new_label[rows][:, self._labels[free]], AT_SPOT, IN_SIGHT)
        near, columns = np.nonzero((shared >= AT_SPOT * sizes(boxes) ** 2) & (filled >= least))
        chosen = _assign(near, columns, filled[near, columns])
        self.rows[free[columns[chosen]]] = rows[near[chosen]]

    def _find_off_course(self, rows: Places, is_new: Flags, seconds: Floats) -> None:
        """Look for objects that have just vanished, with their speeds to be learned afresh."""
        speed = np.clip(np.where(is_new, LEAP, JOLT) / seconds, SPEED, TOP_SPEED)
        fresh = self._afresh(rows, speed, seconds)
        costs = np.where(is_new, -LEAP_LEEWAY, SWERVE - LEEWAY * seconds)
        found = self._pair(rows, fresh, costs, np.zeros(len(rows)))
        self._motion[rows[found]] = fresh[found]
        self.leapt = set(rows[found[is_new[found]]].tolist())


def _assign(rows: Places, columns: Places, gains: Floats) -> Places:
    """Which of these pairs gain the most together, with no row or column used twice."""
    import lap  # here, so that a model that is never asked to track does not need it

    is_alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    rivals = np.flatnonzero(~is_alone)
    if not len(rivals):
        return np.flatnonzero(is_alone)
    rows, columns = (_ranks(each[rivals]) for each in (rows, columns))
    side = max(rows.max(), columns.max()) + 1
    table = np.zeros((side, side))  # a pair that is not listed gains nothing
    table[rows, columns] = -gains[rivals]
    best = lap.lapjv(table)[1]
    return np.concatenate([np.flatnonzero(is_alone), rivals[best[rows] == columns]])


def _ranks(numbers: Places) -> Places:
    """The numbers with the gaps between them closed."""
    ranks: Places = (np.bincount(numbers) > 0).cumsum()[numbers] - 1
    return ranks
