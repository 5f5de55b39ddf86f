"""The streams that cameras share, so that their frames go to the server in the same requests."""

from __future__ import annotations

import threading

from ..client import Client, Stream
from ..client.engine import StreamEngine
from ..client.flow.lane import Lane
from ..client.log import log
from .camera import WatchedCamera


class SharedStream:
    """A thread that runs one stream, for cameras whose feeds have the same `shared_part`.

    It ends with its last camera, or when the stream fails. Each camera is told when its part ends.

    Args:
        camera: The one that it starts with.
    """

    def __init__(self, camera: WatchedCamera) -> None:
        camera.begin()
        self.shared_part = camera.feed.shared_part
        self._lock = threading.RLock()
        self._waiting = [camera]
        self._running: dict[str, WatchedCamera] = {}
        self._stream: Stream | None = None
        self._is_over = False
        self._thread = threading.Thread(target=self._run, name="framelane-watch", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def add(self, camera: WatchedCamera) -> bool:
        """Take another camera, or say False if it is too late for that."""
        with self._lock:
            if self._is_over:
                return False
            camera.begin()
            if self._stream:
                self._join(self._stream.engine, camera)
            else:
                self._waiting.append(camera)
            return True

    def _run(self) -> None:
        fault = None
        try:
            with self._waiting[0].feed.server.connect() as client:
                if stream := self._open(client):
                    with stream:
                        for result in stream:
                            with self._lock:
                                camera = self._running[result.source or ""]
                            camera.take(result)
        except Exception as error:  # whatever it is, the cameras try again
            fault = error
        with self._lock:
            self._is_over = True
        for camera in (*self._running.values(), *self._waiting):
            camera.end(fault)

    def _open(self, client: Client) -> Stream | None:
        """A stream with the first camera, to which the rest are added. None if that one fails."""
        camera, feed = self._waiting[0], self._waiting[0].feed
        described = client.describe(feed.model, workflow=feed.workflow)
        try:
            sources, keywords = {camera.name: feed.source}, camera.keywords(described)
            stream = client.stream(feed.model, sources, workflow=feed.workflow, **keywords)
        except Exception as error:  # the fault may be in its own settings alone
            self._waiting.pop(0).end(error)
            return None
        if stream.preview_url:
            log.info("%s: preview at %s", camera.name, stream.preview_url)
        stream.engine.on_lane_end = self._end_lane
        with self._lock:
            self._stream, self._running[camera.name] = stream, camera
            (_, *others), self._waiting = self._waiting, []
            [lane] = stream.engine.lanes
            for other in others:
                self._join(stream.engine, other)
            camera.open(stream.engine, lane)
        return stream

    def _join(self, engine: StreamEngine, camera: WatchedCamera) -> None:
        try:
            keywords = camera.keywords(engine.shared.served.described)
            lane = engine.add_source(camera.name, camera.feed.source, keywords)
        except Exception as error:  # the other cameras carry on
            return camera.end(error)
        if lane is None:
            self._is_over = True
            return camera.end(None)
        self._running[camera.name] = camera
        return camera.open(engine, lane)

    def _end_lane(self, lane: Lane) -> None:
        with self._lock:
            camera = self._running.pop(lane.name)
        camera.end(None)
