"""Running every camera of a file, and following the file as it is saved."""

from __future__ import annotations

import logging
import time
from pathlib import Path
from typing import Any

from ..client.events import Outboxes
from ..wire.errors import ConfigError
from .camera import WatchedCamera
from .config import ServerAddress, WatchConfig, read_config
from .saved_file import SavedFile

log = logging.getLogger("framelane.client")

_POLL = 0.25
# A stream that is stopped waits five seconds for a silent server.
_STOPPING_SECONDS = 8.0


class Fleet:
    """The cameras and receivers of one file. Making it reads the file, and starts nothing.

    Args:
        path: The file of cameras.
        server: The server for the cameras for which the file names none.

    Attributes:
        config: The latest content of the file that had no mistake.
    """

    def __init__(self, path: Path, server: ServerAddress) -> None:
        self._path, self._server = path, server
        self._file = SavedFile(path)
        self.config = read_config(path, server)
        self._outboxes = Outboxes({})
        self._cameras: dict[str, WatchedCamera] = {}
        self._leaving: list[WatchedCamera] = []
        self._removed: dict[str, dict[str, Any]] = {}
        self._is_stopping = False

    def run(self, seconds: float | None = None) -> None:
        """Watch until `stop`, until `seconds` are up, or until every source has ended."""
        began = time.monotonic()
        log.addFilter(self._is_worth_saying)
        try:
            self._apply(self.config)
            while not self._is_stopping and not (seconds and time.monotonic() - began > seconds):
                time.sleep(_POLL)
                if self._file.was_saved():
                    self._reload()
                self._forget_the_removed()
                for camera in self._cameras.values():
                    camera.check_health()
                if self._cameras and all(camera.has_ended for camera in self._cameras.values()):
                    break
        finally:
            self._close()
            log.removeFilter(self._is_worth_saying)

    def stop(self) -> None:
        """Make `run` end. Any thread, and a signal handler, may call it."""
        self._is_stopping = True

    def summary(self) -> dict[str, Any]:
        """The counts for each camera and each receiver, with those that have been removed."""
        running = (*self._leaving, *self._cameras.values())
        cameras = self._removed | {camera.config.name: camera.summary() for camera in running}
        for counts in cameras.values():
            counts["error"] = counts["error"] and self.config.variables.hide(counts["error"])
        return {"version": 1, "cameras": cameras, "receivers": self._outboxes.summary()}

    def _is_worth_saying(self, record: logging.LogRecord) -> bool:
        """A logging filter. It hides secrets, and keeps a dead camera from filling the log."""
        if record.levelno < logging.WARNING:
            return True
        text = record.getMessage()
        record.msg, record.args = self.config.variables.hide(text), ()
        camera = self._cameras.get(text.partition(": ")[0])
        return not (camera and camera.is_offline and text.endswith("; trying again"))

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
        self._outboxes.change(config.receivers)
        for name in [name for name in self._cameras if name not in config.cameras]:
            self._leaving.append(self._cameras.pop(name))
            self._leaving[-1].stop()
        for name, settings in config.cameras.items():
            camera = self._cameras.get(name)
            if camera is None or (camera.has_ended and camera.config.feed != settings.feed):
                self._cameras[name] = WatchedCamera(settings, self._outboxes)
            else:
                camera.change(settings)

    def _forget_the_removed(self) -> None:
        for camera in [camera for camera in self._leaving if camera.has_ended]:
            self._leaving.remove(camera)
            self._removed[camera.config.name] = camera.summary() | {"summary": None}

    def _close(self) -> None:
        cameras = [*self._cameras.values(), *self._leaving]
        until = time.monotonic() + _STOPPING_SECONDS
        with self._outboxes:
            for camera in cameras:
                camera.stop()
            for camera in cameras:
                camera.join(max(0.0, until - time.monotonic()))


def _differences(before: WatchConfig, after: WatchConfig) -> str:
    old, new = before.cameras, after.cameras
    groups = {
        "added": [name for name in new if name not in old],
        "changed": [name for name in new if name in old and new[name] != old[name]],
        "removed": [name for name in old if name not in new],
    }
    said = [f"{verb} {', '.join(names)}" for verb, names in groups.items() if names]
    return "; ".join(said) or "no camera changed"
