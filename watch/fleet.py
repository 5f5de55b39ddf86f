"""Running every camera of a file, and following the file as it is saved."""

from __future__ import annotations

import hashlib
import logging
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..client.events import Outboxes, Receiver
from ..client.log import log
from ..wire.errors import ConfigError
from .camera import WatchedCamera
from .clips import ClipMaker
from .config import CameraConfig, Feed, WatchConfig, read_config
from .events import CameraEvents
from .health import UP
from .journal import CameraState, Journal
from .receivers.file import EventFile
from .receivers.mqtt import Mqtt
from .saved_file import SavedFile
from .settings import ServerSettings
from .store import EventStore
from .store.deliveries import StoredBacklog, waiting
from .streams import SharedStream

_POLL = 0.25
_REPORT_EVERY, _TIDY_EVERY = 1.0, 2.0
# A stream that is stopped waits five seconds for a silent server, and then 15 for attributes.
_STOPPING_SECONDS = 22.0
_CLIP_SECONDS = 5.0
# The store notes this often which cameras are up.
_WATCHED_EVERY = 2.0


class Fleet:
    """The cameras and receivers of one file. Making it reads the file, and opens the store.

    Args:
        path: The file of cameras.
        server: The server for the cameras for which the file names none.

    Attributes:
        config: The latest content of the file that had no mistake.
        cameras: The cameras that have been started, with those that were removed since.
        store: Where its events are kept, until `close`.
    """

    def __init__(self, path: Path, server: ServerSettings) -> None:
        self._path, self._server = path, server
        self._file = SavedFile(path)
        self.config = read_config(path, server)
        self.store = EventStore(store_folder(path, self.config))
        self._outboxes = Outboxes({}, partial(StoredBacklog, self.store))
        self._journal = Journal(self.store, self._outboxes)
        self._clips = ClipMaker(self.store.folder / "clips", self.store.files)
        # Other threads go through it, so it is replaced and never changed.
        self.cameras: dict[str, WatchedCamera] = {}
        self._streams: list[SharedStream] = []
        self._reported_at = self._tidied_at = 0.0
        self._watched_at = time.monotonic()
        self._is_stopping = False

    def run(self, seconds: float | None = None, *, until_stopped: bool = False) -> None:
        """Watch until `stop`, or until `seconds` are up. Unless it is `until_stopped`, it also
        ends when every source has."""
        began, is_over = time.monotonic(), False
        log.addFilter(self._is_worth_saying)
        try:
            self._apply(self.config)
            self._settle_the_absent()
            while not (is_over or self._is_stopping):
                self._start_cameras()
                time.sleep(_POLL)
                if self._file.was_saved():
                    self._reload()
                for camera in self.cameras.values():
                    camera.check()
                self._keep_house()
                ended = [self.cameras[name].has_ended for name in self.config.cameras]
                is_over = bool(ended) and all(ended) and not until_stopped
                self._is_stopping |= bool(seconds and time.monotonic() - began > seconds)
        finally:
            self._wind_down(is_over)
            log.removeFilter(self._is_worth_saying)

    def stop(self) -> None:
        """Make `run` end. Any thread, and a signal handler, may call it."""
        self._is_stopping = True

    def close(self) -> None:
        self._clips.close(0)
        self.store.close()

    def summary(self) -> dict[str, Any]:
        """The counts for each camera and each receiver, with those that have been removed."""
        cameras = {name: self._hidden(camera.summary()) for name, camera in self.cameras.items()}
        return {"version": 1, "cameras": cameras, "receivers": self._receivers()}

    def status(self) -> dict[str, Any]:
        """How each camera, each receiver and the store are doing now. Any thread may ask."""
        cameras, store = self.cameras, self.store
        watched = [name for name in self.config.cameras if name in cameras]
        storage = {"bytes": store.files.bytes, "error": store.database.error or store.files.error}
        return {
            "cameras": {name: self._hidden(cameras[name].status()) for name in watched},
            "receivers": self._receivers(),
            "storage": self._hidden(storage),
        }

    def _receivers(self) -> dict[str, Any]:
        return {name: self._hidden(counts) for name, counts in self._outboxes.summary().items()}

    def _hidden(self, counts: dict[str, Any]) -> dict[str, Any]:
        return counts | {"error": counts["error"] and self.config.variables.hide(counts["error"])}

    def _is_worth_saying(self, record: logging.LogRecord) -> bool:
        """A logging filter. It hides secrets, and keeps a dead camera from filling the log."""
        if record.levelno < logging.WARNING:
            return True
        text = record.getMessage()
        record.msg, record.args = self.config.variables.hide(text), ()
        camera = self.cameras.get(text.partition(": ")[0])
        return not (camera and camera.health.is_offline and text.endswith("; trying again"))

    def _reload(self) -> None:
        try:
            config = read_config(self._path, self._server)
        except (ConfigError, OSError) as error:
            fault = f"{self._path}: {error.strerror}" if isinstance(error, OSError) else error
            if not self._file.has_moved_on():
                log.warning("the cameras go on as they were, because of %s", fault)
            return
        if not self._file.has_moved_on():
            log.info("%s was saved: %s", self._path, _differences(self.config, config))
            self._apply(config)

    def _apply(self, config: WatchConfig) -> None:
        self.config = config
        for warning in config.warnings:
            log.warning("%s", warning)
        if store_folder(self._path, config).absolute() != self.store.folder:
            log.warning("storage.folder stays %s until the next start", self.store.folder)
        states = self._journal.states()
        for receiver in config.receivers.values():
            self._prepare(receiver, states)
        self._outboxes.change(config.receivers)
        for name, camera in self.cameras.items():
            if name in config.cameras:
                camera.change(config.cameras[name])
            else:
                camera.stop(for_good=True)
        self.cameras = self.cameras | {
            name: WatchedCamera(settings, self._journal, self._clips, states.get(name))
            for name, settings in config.cameras.items()
            if name not in self.cameras
        }

    def _prepare(self, receiver: Receiver, states: dict[str, CameraState]) -> None:
        """Give a new receiver what it needs of the store."""
        if isinstance(receiver, EventFile):
            receiver.files = self.store.files
        if isinstance(receiver, Mqtt):
            for name, state in states.items():
                # A line that is still there is reported only from its camera's first frame on.
                camera = self.config.cameras.get(name)
                kept = camera.feed.keywords.get("lines", ()) if camera else ()
                receiver.forget(name, state.lines.difference(kept), state.zones)

    def _settle_the_absent(self) -> None:
        """Deal with the cameras and receivers that left the file while nothing was running."""
        for name, state in self._journal.states().items():
            if name not in self.cameras and state.alerts.visits:
                feed = Feed(state.source, self._server, "", False, {}, True)
                config = CameraConfig(name, feed, state.alerts.rules, 0)
                CameraEvents(config, self._journal, self._clips, state).finish()
        for name, count in waiting(self.store).items():
            if name not in self.config.receivers:
                advice = "they are sent if a receiver is given that name"
                log.warning("%d events wait for %s, which has gone; %s", count, name, advice)

    def _start_cameras(self) -> None:
        """Add each camera that is due to a stream that it can share, or else to a new one."""
        self._streams = [stream for stream in self._streams if not stream.has_ended]
        for camera in self.cameras.values():
            if camera.is_due:
                part = camera.config.feed.shared_part
                if not any(s.shared_part == part and s.add(camera) for s in self._streams):
                    self._streams.append(SharedStream(camera))

    def _keep_house(self) -> None:
        now, store, limits = time.monotonic(), self.store, self.config.storage
        if now - self._reported_at >= _REPORT_EVERY:
            self._reported_at, cameras = now, self.status()["cameras"]
            for queue in self._outboxes.queues().values():
                queue.report(cameras)
            # A full disk keeps changes in memory, and these must not crowd out the events there.
            if now - self._watched_at >= _WATCHED_EVERY and not store.database.error:
                live = [name for name in cameras if cameras[name]["state"] in UP]
                store.note_watched(live, min(now - self._watched_at, 2 * _WATCHED_EVERY))
                self._watched_at = now
        if now - self._tidied_at >= _TIDY_EVERY:
            with suppress(OSError):  # the next file that is written says why
                store.files.make_room(store.folder)
            is_behind = store.files.expire(limits.keep, limits.max_size)
            is_behind |= store.expire(limits.keep_events)
            store.database.flush()
            self._tidied_at = 0.0 if is_behind else now

    def _wind_down(self, is_over: bool) -> None:
        until, limits = time.monotonic() + _STOPPING_SECONDS, self.config.storage
        with self._outboxes:
            for camera in self.cameras.values():
                camera.stop()
            while time.monotonic() < until and not all(c.has_ended for c in self.cameras.values()):
                time.sleep(_POLL / 5)
            self._clips.close(None if is_over else _CLIP_SECONDS)
        while self.store.files.expire(limits.keep, limits.max_size):
            pass


def store_folder(path: Path, config: WatchConfig) -> Path:
    """Where the store of the file at `path` is: as it says, or beside it if that can be written."""
    path = path.absolute()
    beside = path.with_name(f"{path.stem}-data")
    if config.storage.folder:
        return Path(config.storage.folder)
    home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    elsewhere = home / "framelane" / f"{path.stem}-{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    has_folder = path.is_file() and path.parts[1] not in ("dev", "proc")
    is_writable = os.access(beside if beside.exists() else path.parent, os.W_OK)
    return beside if has_folder and is_writable else elsewhere


def _differences(before: WatchConfig, after: WatchConfig) -> str:
    old, new = before.cameras, after.cameras
    groups = {
        "added": [name for name in new if name not in old],
        "changed": [name for name in new if name in old and new[name] != old[name]],
        "removed": [name for name in old if name not in new],
    }
    said = [f"{verb} {', '.join(names)}" for verb, names in groups.items() if names]
    return "; ".join(said) or "no camera changed"
