"""Keeping a camera's latest packets, and setting aside those around its events."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ...client.flow.records import VideoPacket
from ..store.files import SPOOL
from .maker import ClipMaker
from .packets import append_packets

# An event is known a while after it happened, so this many more seconds are kept.
_LATENESS = 10.0
# Events that keep coming start a new clip after this many seconds.
_LONGEST = 120.0
# What may be kept for an object that is out of sight, and what may be kept at all.
_HELD_BYTES, _MOST_BYTES = 16 * 2**20, 64 * 2**20
# JPEGs are large and stand alone, so at most about ten a second are kept.
_JPEG_STEP = 0.09


@dataclass(slots=True)
class _Clip:
    """A clip from `start` to `end`. It is open while it has `last`, the latest packet written."""

    path: Path
    start: float
    end: float
    last: VideoPacket | None = None


class ClipRecorder:
    """One camera's clips. Packets and events must be timed by one clock.

    A clip's packets go to disk as they come, so a kill costs it only what was still to come.

    Attributes:
        before: How many seconds before its event a clip starts, at the least.
        after: How many seconds after its event it ends.
        held_since: The time of the earliest event that may yet be told of, if that is long ago.
    """

    def __init__(self, maker: ClipMaker, before: float = 0, after: float = 0) -> None:
        self._maker, self.before, self.after = maker, before, after
        self.held_since = math.inf
        self._lock = threading.RLock()
        # Each starts with a keyframe, which is where a clip must start.
        self._gops: deque[list[VideoPacket]] = deque()
        self._bytes = 0
        self._open: list[_Clip] = []
        self._finished: deque[_Clip] = deque(maxlen=16)

    def take(self, packet: VideoPacket) -> None:
        """Take the camera's next packet."""
        with self._lock:
            last = self._gops[-1][-1] if self._gops else None
            if last and (last.coding is not packet.coding or packet.time < last.time - _LATENESS):
                self.close()
            elif last and packet.coding.codec == "mjpeg" and packet.time < last.time + _JPEG_STEP:
                return
            if packet.is_key:
                self._gops.append([])
            if self._gops:
                self._gops[-1].append(packet)
                self._bytes += len(packet.data)
                for clip in list(self._open):
                    self._write(clip)
                self.advance(packet.time)

    def clip_for(self, time: float, name: str) -> Path | None:
        """The clip for an event at `time`, or None if its video is gone. A new one gets `name`."""
        start, end = time - self.before, time + self.after
        with self._lock:
            for clip in self._open:
                if clip.start <= time and start <= clip.end and time <= clip.start + _LONGEST:
                    clip.end = max(clip.end, end)
                    return clip.path if self._write(clip) else None
            showing = [clip for clip in self._finished if clip.start <= time <= clip.end]
            is_kept = bool(self._gops) and self._gops[0][0].time <= end
            is_kept = is_kept and self._gops[-1][-1].time >= start
            if showing and (end <= showing[-1].end + 1 or not is_kept):
                return showing[-1].path
            if not is_kept:
                return None
            self._open.append(clip := _Clip(self._maker.folder / name, start, end))
            return clip.path if self._write(clip) else None

    def advance(self, now: float) -> None:
        """Finish the clips that no more events can join, and forget what none can need."""
        with self._lock:
            for clip in [clip for clip in self._open if now > clip.end + self.before + 1]:
                self._finish(clip)
            oldest = now - _LATENESS
            while self._gops and (len(self._gops) > 1 or self._bytes > _MOST_BYTES):
                needed = min(oldest, self.held_since) if self._bytes < _HELD_BYTES else oldest
                if self._bytes <= _MOST_BYTES and self._gops[1][0].time > needed - self.before:
                    break
                self._bytes -= sum(len(packet.data) for packet in self._gops.popleft())

    def close(self) -> None:
        """Finish the open clips with what has come. Later packets start afresh."""
        with self._lock:
            for clip in list(self._open):
                self._finish(clip)
            self._gops.clear()
            self._bytes = 0

    def _finish(self, clip: _Clip) -> None:
        self._open.remove(clip)
        self._finished.append(clip)
        clip.last = None
        self._maker.make(clip.path)

    def _write(self, clip: _Clip) -> bool:
        """Add the packets that a clip lacks, and say whether it is still there."""
        packets = list(takewhile(lambda packet: packet.time <= clip.end, self._lacking(clip)))
        files, spool = self._maker.files, clip.path.with_suffix(SPOOL)
        try:
            if clip.last is None:
                files.reserve(clip.path, sum(len(packet.data) for packet in packets))
            elif packets and not (spool.exists() and files.make_room(spool.parent)):
                raise FileNotFoundError  # it was deleted to make room, or should be
            if packets:
                append_packets(spool, packets)
                clip.last = packets[-1]
        except OSError as error:
            self._open.remove(clip)
            files.give_up(clip.path, error if error.strerror else None)
            return False
        return True

    def _lacking(self, clip: _Clip) -> Iterable[VideoPacket]:
        """The packets after a clip's last, or from the keyframe before its start."""
        found: list[VideoPacket] = []
        for packet in (packet for gop in reversed(self._gops) for packet in reversed(gop)):
            if packet is clip.last:
                break
            found.append(packet)
            if clip.last is None and packet.is_key and packet.time <= clip.start:
                break
        return reversed(found)
