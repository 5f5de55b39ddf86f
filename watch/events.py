"""From one camera's results to its stored events, on one clock across streams and restarts."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..analysis.stage import moment
from ..client.events.messages import Snapshots, message_for, time_of_day
from ..client.flow.lane import Lane
from ..client.flow.records import VideoPacket
from ..client.log import log
from ..client.outputs.words import sentence
from ..wire import Result
from ..wire.results import Event
from .alerts import Alerts, AlertsState
from .clips import ClipMaker, ClipRecorder
from .clips.packets import packets_of_recording
from .config import CameraConfig, Feed
from .journal import CameraState, Journal, Outgoing
from .rules import CAMERA_EVENTS
from .store.files import media_name

# When each object was last seen is stored this often, in seconds.
_SAVE_EVERY = 0.5
# The fields of events and records that hold a time, and those that hold more such fields.
_TIMES, _PARTS = ("time", "start", "end"), ("crossings", "visits", "best")


class CameraEvents:
    """One camera's alerts, with the snapshot and the clip of each. Its camera holds a lock for it.

    Attributes:
        alerts: Decides which events are sent.
    """

    def __init__(
        self, config: CameraConfig, journal: Journal, clips: ClipMaker, state: CameraState | None
    ) -> None:
        self._config, self._journal = config, journal
        self._state = state or CameraState(config.feed.shown, time.time())
        # The wall clock may have been set back, but `time` must rise.
        self._began = time.monotonic() - max(time.time() - self._state.began, self._state.time)
        self.alerts = Alerts(self._state.alerts)
        self._snapshots, self._recorder = Snapshots(), ClipRecorder(clips)
        self._lane: Lane | None = None  # that of a stream which has given no result yet
        self._recording: Iterator[VideoPacket] = iter(())
        self._latest: Result | None = None
        self._offset = 0.0
        self._records: list[dict[str, Any]] = []
        self._totals: Counter[tuple[str, str]] = Counter()
        self._visit_seconds: Counter[str] = Counter()
        self._saved_at = -math.inf
        self._totals.update((visit.zone, "visits") for visit in self.alerts.visits.open)
        if self._state.source != config.feed.shown:
            self.finish()
        self.change(config)

    @property
    def last_id(self) -> int:
        return self._state.last_id

    def change(self, config: CameraConfig) -> None:
        if config.snapshots != self._config.snapshots:
            self._snapshots = Snapshots(*config.feed.shapes)  # which forgets its frames
        self._config = config
        self.alerts.change(config.rules)
        if config.clips:
            self._recorder.before, self._recorder.after = config.clips.before, config.clips.after
        else:
            self._recorder.close()
        self._state.lines.update(config.feed.keywords.get("lines", ()))
        self._state.zones.update(config.feed.keywords.get("zones", ()))
        self._write([], is_due=True)

    def start(self, feed: Feed, lane: Lane) -> None:
        """Its next results will be those of another stream."""
        if self._state.source != feed.shown:
            self.finish()
            self._state.source = feed.shown
        self._lane, self._snapshots = lane, Snapshots(*feed.shapes)
        is_file = os.path.isfile(feed.source)
        self._recording = packets_of_recording(Path(feed.source)) if is_file else iter(())

    def add_packet(self, packet: VideoPacket) -> None:
        """Take a camera's next packet, in its reader's thread."""
        if self._config.clips:
            self._recorder.take(packet)

    def add_record(self, record: dict[str, Any]) -> None:
        """Take the record of an object that has gone. It is stored with the next result."""
        self._records.append(record)

    def take(self, result: Result) -> None:
        if lane := self._lane:
            # Each stream's clock starts at 0, but visits and quiet periods outlast a stream.
            so_far, self._lane = (self._latest and self._latest.time) or 0.0, None
            is_live = result.at is not None
            self._offset = max(lane.began - self._began, so_far) if is_live else so_far
        self._read_recording(moment(result))
        events, held = _later_by(self._offset, [result.events, list(result.held_events)])
        if result.time is not None:
            result = replace(
                result, time=result.time + self._offset, events=events, held_events=held
            )
        self._latest = replace(result, events=[], pixels=None)
        ids = [box.id for box in result.boxes or ()] + [event.get("id") for event in events]
        self._state.last_id = max([self.last_id, *(n for n in ids if isinstance(n, int))])
        if self._config.snapshots:
            self._snapshots.update(result)
        self._write(self.alerts.update(result))
        missing = [visit.seen for visit in self.alerts.visits.open if visit.seen < moment(result)]
        self._recorder.held_since = self._clip_time(min(missing)) if missing else math.inf

    def announce(self, kind: str) -> None:
        """Send an event of the camera itself, such as `offline`."""
        self._state.is_offline = kind == "offline"
        seconds = round(time.monotonic() - self._began, 3)
        self._write(self.alerts.offer({"type": kind, "time": seconds}))

    def tick(self) -> None:
        """Finish the clips of a camera whose packets have stopped."""
        if self._is_live:
            self._recorder.advance(time.time())

    def interrupt(self) -> None:
        """Its stream has ended, and another may follow."""
        self.alerts.visits.interrupt()
        if self._latest and not self._is_live:
            self._read_recording(moment(self._latest) - self._offset + self._recorder.after)

    def suspend(self) -> None:
        """It is stopped, and the next start carries on. A recording would start again instead."""
        if not self._is_live:
            return self.finish()
        self._recorder.close()
        return self._write([], is_due=True)

    def finish(self) -> None:
        """It is no longer watched, so its open visits end."""
        self._write(self.alerts.finish(), is_due=True)
        self._recorder.close()
        self._snapshots = Snapshots()  # which lets go of its frames

    def occupancy(self) -> dict[str, dict[str, int]]:
        """How many objects of each label are in each zone."""
        visits = self.alerts.visits.open
        zones = self._config.feed.keywords.get("zones", ())
        return {zone: dict(Counter(v.label for v in visits if v.zone == zone)) for zone in zones}

    def crossings(self, ways: Mapping[str, Iterable[str]]) -> dict[str, dict[str, int]]:
        """How many objects have crossed each line in each of its `ways`, since this start."""
        lines = self._config.feed.keywords.get("lines", ())
        return {
            line: {way: self._totals[line, way] for way in ways.get(line, ())} for line in lines
        }

    def visits(self, zones: Iterable[str]) -> dict[str, dict[str, float]]:
        """The visits to these zones since this start, as the events tell them."""
        seconds = self._visit_seconds.copy()
        for visit in self.alerts.visits.open:
            seconds.update({visit.zone: visit.seen - visit.since})
        return {
            zone: {"visits": self._totals[zone, "visits"], "seconds": round(seconds[zone], 3)}
            for zone in zones
        }

    @property
    def _is_live(self) -> bool:
        return self._latest is None or self._latest.at is not None

    def _time_of_day(self, event: Event) -> datetime:
        if event.get("type") in CAMERA_EVENTS:
            return datetime.now(UTC)
        if self._latest:
            return time_of_day(event, self._latest)
        return datetime.fromtimestamp(self._state.began + event["time"], UTC)

    def _clip_time(self, seconds: float) -> float:
        """An event's `time` by the clock of the packets: a recording's own, or the wall's."""
        if self._is_live:
            return self._time_of_day({"time": seconds}).timestamp()
        return seconds - self._offset

    def _read_recording(self, until: float) -> None:
        for packet in self._recording if self._config.clips else ():
            self._recorder.take(packet)
            if packet.time > until:
                break

    def _outgoing(self, event: Event) -> Outgoing:
        snapshot = None if event["type"] in CAMERA_EVENTS else self._snapshots.of(event)
        message = message_for(event, self._config.name, self._time_of_day(event), snapshot)
        clip = None
        if self._config.clips and "id" in event and isinstance(event.get("time"), int | float):
            name = media_name(message.fields, ".mp4")
            clip = self._recorder.clip_for(self._clip_time(event["time"]), name)
        return Outgoing(message, clip, self.alerts.receivers_of(event))

    def _count(self, event: Event) -> None:
        match event:
            case {"type": "cross", "line": str(line), "direction": str(way)}:
                self._totals[line, way] += 1
            case {"type": "enter", "zone": zone}:
                self._totals[zone, "visits"] += 1
            case {"type": "leave", "zone": zone, "seconds": seconds}:
                self._visit_seconds[zone] += seconds

    def _write(self, sent: list[Event], is_due: bool = False) -> None:
        """Store and send these events, with all else that has happened since the last call."""
        name, alerts, now = self._config.name, self.alerts, time.monotonic()
        is_stale = alerts.visits.open and self._is_live and now - self._saved_at > _SAVE_EVERY
        if not (is_due or is_stale or sent or alerts.happened or self._records):
            return
        happened, alerts.happened, self._saved_at = alerts.happened, [], now
        records, self._records = self._records, []
        for event in happened:
            self._count(event)
        # A recording starts again from its first frame, so nothing of it carries on.
        self._state.alerts = alerts.state() if self._is_live else AlertsState()
        if self._latest and self._is_live:
            self._state.time = moment(self._latest)
        outgoing = [self._outgoing(event) for event in sent]
        counted = [message_for(event, name, self._time_of_day(event)).fields for event in happened]
        self._journal.write(name, self._state, outgoing, counted, _later_by(self._offset, records))
        for fields in (each.message.fields for each in outgoing):
            alert = f" ({fields['alert']})" if fields["alert"] else ""
            log.info("%s: %s at %s%s", name, sentence(fields), fields["at"], alert)


def _later_by(seconds: float, thing: Any) -> Any:
    """Events or objects' records, with all of their times put later."""
    if isinstance(thing, list):
        return [_later_by(seconds, item) for item in thing]
    if not isinstance(thing, dict):  # a custom handler's event may hold anything
        return thing
    timed = (key for key in _TIMES if isinstance(thing.get(key), int | float))
    times = {key: round(thing[key] + seconds, 3) for key in timed}
    return thing | times | {key: _later_by(seconds, thing[key]) for key in _PARTS if key in thing}
