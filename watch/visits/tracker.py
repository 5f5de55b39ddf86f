"""Matching a camera's tracks to its visits."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from ...analysis.stage import moment
from ...client.flow.stages import BREAK, CLOSING
from ...wire import Box, Result
from ...wire.results import Event
from .visit import EMPTY_RESULTS, LEAST_WAIT, SAME_PLACE, STOOD, UNSEEN, Visit, overlap

# A break may be this long for an object to move and still be known, at first and at the most.
_USUAL_VISIT, _LONGEST_BREAK = 30.0, 60.0
# A track's `enter` may wait this long for its attributes.
_LATEST_ENTER = 20.0
_FACTS = ("speed_kmh", "attributes")


class VisitTracker:
    """The objects that are in one camera's zones, or may still be.

    Attributes:
        open: The visits that are not known to be over.
        usual: How many seconds the latest visits to each zone have lasted.
    """

    def __init__(self, open: list[Visit], usual: dict[str, float]) -> None:
        self.open, self.usual = open, usual
        # The tracks that are in a zone though their visit is over, with their sightings since.
        self._spent: Counter[tuple[str, int]] = Counter()
        self._time, self._step, self._watched = -math.inf, math.inf, 0.0
        self._last_id = 0
        self.interrupt()  # the visits that it starts with have been out of sight

    @property
    def present(self) -> list[Visit]:
        """Those that are being tracked."""
        return [visit for visit in self.open if visit.left is None]

    def update(self, result: Result) -> list[Visit]:
        """Take the next result, and return the visits that are now known to be over."""
        now, boxes = moment(result), {b.id: b for b in result.boxes or () if b.id is not None}
        over = [] if result.error or CLOSING in result.extra else self._look(result, boxes, now)
        breaks_off = any(event["type"] == BREAK for event in result.events)
        for event in result.events:
            if event["type"] == "enter" and "zone" in event:
                self._enter(event, boxes.get(event["id"]), result)
            elif event["type"] == "leave":
                self._leave(event, breaks_off)
        if breaks_off:
            self.interrupt()
        over += [p for p in self.open if p.left is not None and not p.is_waited_for]
        self.open = [visit for visit in self.open if visit not in over]
        for visit in over:
            seconds = (visit.left or 0) - visit.since
            self.usual[visit.zone] = (self.usual.get(visit.zone, seconds) + seconds) / 2
        return over

    def interrupt(self) -> None:
        """The frames break off, and those that follow will have other tracks."""
        for visit in self.present:
            visit.is_cut_off = visit.seen >= self._time - UNSEEN
            visit.lose(visit.seen)
        for visit in self.open:
            if visit.is_cut_off:
                visit.lose(visit.seen)
        self._spent.clear()
        self._watched = 0.0

    def finish(self) -> list[Visit]:
        """End every visit, and return them."""
        self.interrupt()
        over, self.open = self.open, []
        return over

    def _look(self, result: Result, boxes: dict[int, Box], now: float) -> list[Visit]:
        """Hold each visit against a frame. Return those that it shows to be over."""
        before, step = self._time, max(now - self._time, 0.0)
        is_gap = self._watched > 0 and step > max(1.0, 3 * self._step)
        self._time, self._step = now, min(step, 1.1 * self._step + 0.001)
        # Time in which the camera showed nothing says nothing of who is there.
        watched = min(step, 1.0)
        self._watched += watched
        new = [box for number, box in boxes.items() if number > self._last_id]
        self._last_id = max(self._last_id, *boxes, 0)
        over = []
        for visit in list(self.open):
            if visit.left is None and visit.track in boxes:
                visit.see(boxes[visit.track], now, result.pixels)
                if visit.is_another:
                    over.append(self._split(visit))
            elif result.boxes is None and visit.left is None:
                if result.labels and result.labels[0].label in visit.labels:
                    visit.seen = now  # a classifier's label has no box
            else:
                visit.seconds_left -= watched
                visit.results_left -= 1
                heirs = {box.id or 0: now for box in new if self._may_be(visit, box, now)}
                young = {n: at for n, at in visit.heirs.items() if now - at < _LATEST_ENTER}
                visit.heirs = young | heirs
                # A camera's first frames may be grey, so those do not count.
                is_back = visit.is_cut_off and self._watched > LEAST_WAIT
                is_first = is_back and visit.empty is None
                visit.miss(is_first or (is_gap and visit.seen == before), result.pixels)
                if visit.has_walked_off:
                    if visit.left is None:
                        self._spent[visit.zone, visit.track] = 0
                    visit.left = visit.left or visit.seen
                    over.append(visit)
        self.open = [visit for visit in self.open if visit not in over]
        for zone, track in [key for key in self._spent if key[1] in boxes]:
            self._spent[zone, track] += 1
            if self._spent[zone, track] >= EMPTY_RESULTS:  # the tracker takes it for the last one
                del self._spent[zone, track]
                labels = Counter({boxes[track].label: 2})
                self.open.append(Visit(zone, track, track, now, now, labels))
        return over

    def _may_be(self, visit: Visit, box: Box, now: float) -> bool:
        """Whether a track that starts with `box` may be an object that is missing.

        It must appear in that object's place, and not walk there. But in a break that was shorter
        than visits to the zone usually are, the object may have moved.
        """
        if overlap(visit.box, box.box) >= SAME_PLACE:
            return visit.stood >= STOOD or visit.is_cut_off
        usual = max(self.usual.get(visit.zone, _USUAL_VISIT), visit.seen - visit.since)
        is_short = now - visit.seen < min(usual, _LONGEST_BREAK)
        is_first = visit.is_cut_off and self._watched <= LEAST_WAIT
        return is_first and is_short and box.label in visit.labels

    def _split(self, visit: Visit) -> Visit:
        """Give a track a new visit from its lapse on, and return the visit before that."""
        assert visit.lapse
        (left, back), track, labels = visit.lapse, visit.track, Counter({visit.label: 2})
        self.open.append(Visit(visit.zone, track, track, back, visit.seen, labels))
        self.open.remove(visit)
        return replace(visit, track=visit.id, left=left)

    def _enter(self, event: Event, box: Box | None, result: Result) -> None:
        zone, track, now = event["zone"], event["id"], moment(result)
        missing = [visit for visit in self.open if visit.zone == zone]
        if result.boxes is None:
            missing = [p for p in missing if p.is_cut_off and event["label"] in p.labels]
        else:
            missing = [visit for visit in missing if track in visit.heirs]
        visit = max(missing, key=lambda p: overlap(p.box, box.box if box else None), default=None)
        if visit is None:
            # The track's label counts twice, so that one odd box does not outvote it at once.
            labels = Counter({event["label"]: 2})
            self.open.append(visit := Visit(zone, track, track, event["time"], now, labels))
        for other in self.open:
            if other.zone == zone:
                other.heirs.pop(track, None)
        visit.track, visit.left, visit.is_cut_off = track, None, False
        visit.facts |= {name: event[name] for name in _FACTS if name in event}
        if box:
            visit.see(box, now, result.pixels)

    def _leave(self, event: Event, breaks_off: bool) -> None:
        key = event.get("zone"), event.get("id")
        self._spent.pop(key, None)  # type: ignore[arg-type]
        for visit in self.present:
            if (visit.zone, visit.track) == key:
                visit.facts |= {name: event[name] for name in _FACTS if name in event}
                # The end of the frames ends every track, wherever its object is.
                if not (breaks_off and event["time"] >= visit.seen - 0.001):
                    visit.lose(max(event["time"], visit.since))
