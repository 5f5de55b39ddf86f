"""Matching a camera's tracks to its visits."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from ...analysis.stage import moment
from ...client.flow.stages import BREAK, CLOSING
from ...wire import Box, Result
from ...wire.results import Event
from .presence import EMPTY_RESULTS, LEAST_WAIT, SAME_PLACE, STOOD, UNSEEN, Presence, overlap

# A break may be this long for an object to move and still be known, at first and at the most.
_USUAL_VISIT, _LONGEST_BREAK = 30.0, 60.0
# A track's `enter` may wait this long for its attributes.
_LATEST_ENTER = 20.0
_FACTS = ("speed_kmh", "attributes")


class Presences:
    """The objects that are in one camera's zones, or may still be.

    Attributes:
        open: The visits that are not known to be over.
        usual: How many seconds the latest visits to each zone have lasted.
    """

    def __init__(self) -> None:
        self.open: list[Presence] = []
        self.usual: dict[str, float] = {}
        # The tracks that are in a zone though their visit is over, with their sightings since.
        self._spent: Counter[tuple[str, int]] = Counter()
        self._time, self._step, self._watched = -math.inf, math.inf, 0.0
        self._last_id = 0

    @property
    def present(self) -> list[Presence]:
        """Those that are being tracked."""
        return [presence for presence in self.open if presence.left is None]

    def update(self, result: Result) -> list[Presence]:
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
        self.open = [presence for presence in self.open if presence not in over]
        for presence in over:
            seconds = (presence.left or 0) - presence.since
            self.usual[presence.zone] = (self.usual.get(presence.zone, seconds) + seconds) / 2
        return over

    def interrupt(self) -> None:
        """The frames break off, and those that follow will have other tracks."""
        for presence in self.present:
            presence.is_cut_off = presence.seen >= self._time - UNSEEN
            presence.lose(presence.seen)
        for presence in self.open:
            if presence.is_cut_off:
                presence.lose(presence.seen)
        self._spent.clear()
        self._watched = 0.0

    def finish(self) -> list[Presence]:
        """End every visit, and return them."""
        self.interrupt()
        over, self.open = self.open, []
        return over

    def _look(self, result: Result, boxes: dict[int, Box], now: float) -> list[Presence]:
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
        for presence in list(self.open):
            if presence.left is None and presence.track in boxes:
                presence.see(boxes[presence.track], now, result.pixels)
                if presence.is_another:
                    over.append(self._split(presence))
            elif result.boxes is None and presence.left is None:
                if result.labels and result.labels[0].label in presence.labels:
                    presence.seen = now  # a classifier's label has no box
            else:
                presence.seconds_left -= watched
                presence.results_left -= 1
                heirs = {box.id or 0: now for box in new if self._may_be(presence, box, now)}
                young = {n: at for n, at in presence.heirs.items() if now - at < _LATEST_ENTER}
                presence.heirs = young | heirs
                # A camera's first frames may be grey, so those do not count.
                is_back = presence.is_cut_off and self._watched > LEAST_WAIT
                is_first = is_back and presence.empty is None
                presence.miss(is_first or (is_gap and presence.seen == before), result.pixels)
                if presence.has_walked_off:
                    if presence.left is None:
                        self._spent[presence.zone, presence.track] = 0
                    presence.left = presence.left or presence.seen
                    over.append(presence)
        self.open = [presence for presence in self.open if presence not in over]
        for zone, track in [key for key in self._spent if key[1] in boxes]:
            self._spent[zone, track] += 1
            if self._spent[zone, track] >= EMPTY_RESULTS:  # the tracker takes it for the last one
                del self._spent[zone, track]
                labels = Counter({boxes[track].label: 2})
                self.open.append(Presence(zone, track, track, now, now, labels))
        return over

    def _may_be(self, presence: Presence, box: Box, now: float) -> bool:
        """Whether a track that starts with `box` may be an object that is missing.

        It must appear in that object's place, and not walk there. But in a break that was shorter
        than visits to the zone usually are, the object may have moved.
        """
        if overlap(presence.box, box.box) >= SAME_PLACE:
            return presence.stood >= STOOD or presence.is_cut_off
        usual = max(self.usual.get(presence.zone, _USUAL_VISIT), presence.seen - presence.since)
        is_short = now - presence.seen < min(usual, _LONGEST_BREAK)
        is_first = presence.is_cut_off and self._watched <= LEAST_WAIT
        return is_first and is_short and box.label in presence.labels

    def _split(self, presence: Presence) -> Presence:
        """Give a track a new visit from its lapse on, and return the visit before that."""
        assert presence.lapse
        (left, back), track, labels = presence.lapse, presence.track, Counter({presence.label: 2})
        self.open.append(Presence(presence.zone, track, track, back, presence.seen, labels))
        self.open.remove(presence)
        return replace(presence, track=presence.id, left=left)

    def _enter(self, event: Event, box: Box | None, result: Result) -> None:
        zone, track, now = event["zone"], event["id"], moment(result)
        missing = [presence for presence in self.open if presence.zone == zone]
        if result.boxes is None:
            missing = [p for p in missing if p.is_cut_off and event["label"] in p.labels]
        else:
            missing = [presence for presence in missing if track in presence.heirs]
        presence = max(
            missing, key=lambda p: overlap(p.box, box.box if box else None), default=None
        )
        if presence is None:
            # The track's label counts twice, so that one odd box does not outvote it at once.
            labels = Counter({event["label"]: 2})
            self.open.append(presence := Presence(zone, track, track, event["time"], now, labels))
        for other in self.open:
            if other.zone == zone:
                other.heirs.pop(track, None)
        presence.track, presence.left, presence.is_cut_off = track, None, False
        presence.facts |= {name: event[name] for name in _FACTS if name in event}
        if box:
            presence.see(box, now, result.pixels)

    def _leave(self, event: Event, breaks_off: bool) -> None:
        key = event.get("zone"), event.get("id")
        self._spent.pop(key, None)  # type: ignore[arg-type]
        for presence in self.present:
            if (presence.zone, presence.track) == key:
                presence.facts |= {name: event[name] for name in _FACTS if name in event}
                # The end of the frames ends every track, wherever its object is.
                if not (breaks_off and event["time"] >= presence.seen - 0.001):
                    presence.lose(max(event["time"], presence.since))
