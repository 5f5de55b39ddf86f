"""Keeping the videos that were read last, so that their packets are not listed again."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..reader import Reader
from ..video.reader import VideoReader
from .sample import DatasetSample

_MOST_BYTES = 64 * 2**20
_BYTES_A_PACKET = 1000


class RecentVideos:
    """Listing a video's packets can cost more than decoding a clip of it."""

    def __init__(self) -> None:
        self._readers: dict[str, tuple[Reader, int]] = {}
        self._held = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentVideos, ()

    @contextmanager
    def open(self, sample: DatasetSample) -> Iterator[Reader]:
        # Taken out while in use: threads never share a reader, and one that fails is dropped.
        with self._lock:
            reader, weight = self._readers.pop(sample.name, (None, 0))
            self._held -= weight
        reader = reader or sample.open()
        yield reader
        if not isinstance(reader, VideoReader) or sample.video is None:
            return
        if not weight:
            weight = _BYTES_A_PACKET * len(reader.track.records)
            weight += sum(packet.size for packet in reader.track.kept or ())
            weight += (sample.video.size or 0) if sample.video.gzipped else 0
        with self._lock:
            if self._readers.setdefault(sample.name, (reader, weight))[0] is reader:
                self._held += weight
            while self._held > _MOST_BYTES:
                self._held -= self._readers.pop(next(iter(self._readers)))[1]
