"""A file of cameras, checked. docs/watch.md describes the file."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..client import Client, ServerError
from ..client.client import DEFAULT_URL
from ..client.events import EventFile, Receiver
from ..client.flow.settings import StreamSettings, split_settings
from ..client.http.addresses import lacks_scheme
from ..client.http.tokens import read_token
from ..client.sources.discovery import find_sources
from ..common.errors import UserError
from ..wire import Options, values
from ..wire.errors import ConfigError, brief
from ..wire.fields import check_settings, checks_of
from ..wire.options import CHOICES
from .document import (
    Variables,
    anything,
    at_place,
    checked,
    duration,
    named,
    path_from,
    read_document,
    section,
    text,
    within,
)
from .labels import WHOLE_FRAME
from .receivers import KINDS, STANDARD_OUTPUT, read_receivers
from .rules import Rule, alerts_by_name, misfits, read_rule

VERSION = 1

_ONE_ZONE = {WHOLE_FRAME: (0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0)}
_NOT_SETTINGS = ("stream", "describe", "auto_rate", "pixels", "stages", "resume", "bgr")
_TIMES = ("duration", "max_latency", "camera_timeout", "offline_after")
_SOURCE_NAMES = {"url": "source", "path": "source"}
# What to write in place of the keys that a Frigate user may bring along.
_FRIGATES = {
    "ffmpeg": "write source: ADDRESS",
    "detect": "write fps: 5 in its place",
    "detectors": "write model: NAME, for a model that framelane serve has",
    "objects": "write classes: [person, car]",
    "review": "write alerts",
    "motion": "write adaptive: true to run the model only where the picture changes",
    "record": "Framelane records nothing, so remove it",
    "go2rtc": "give each camera its source",
}


@dataclass(frozen=True, slots=True)
class ServerAddress:
    """Where a camera's frames go. `timeout` is how many seconds to wait for a reply."""

    url: str = field(default=DEFAULT_URL, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
    timeout: float = 30.0

    def connect(self) -> Client:
        """A new client. The token's file is read each time, since a server may renew its token."""
        token = read_token(self.token, Path(self.token_file) if self.token_file else None)
        return Client(self.url, token=token, timeout=self.timeout)


@dataclass(frozen=True, slots=True)
class Feed:
    """All that a camera's stream is made from, so that any change to it needs a new stream.

    `keywords` are the stream settings and request options, as `Client.stream` takes them. A feed
    `is_plain` if the file gave it no lines or zones, and its one zone is then the whole frame.
    """

    source: str = field(repr=False)
    server: ServerAddress
    model: str
    workflow: bool
    keywords: dict[str, Any]
    is_plain: bool


@dataclass(frozen=True, slots=True)
class CameraConfig:
    """One camera, with the defaults filled in. With `rules` of None, every event is sent."""

    name: str
    feed: Feed
    rules: dict[str, Rule] | None
    offline_after: float


@dataclass(frozen=True, slots=True)
class WatchConfig:
    """A whole file: its enabled cameras and receivers, and `warnings` of what may be mistakes."""

    cameras: dict[str, CameraConfig]
    receivers: dict[str, Receiver]
    variables: Variables
    warnings: list[str]


def read_config(path: Path, server: ServerAddress | None = None) -> WatchConfig:
    """Read and check a file of cameras. It connects to nothing, and writes nothing.

    Args:
        path: The file. The paths in it are taken from its folder.
        server: The server for the cameras for which the file names none.

    Raises:
        ConfigError: The file has a mistake. The message names the file and the place.
    """
    reader = _Reader(path.absolute().parent, server or ServerAddress())
    try:
        return reader.read(read_document(path))
    except ConfigError as error:
        raise ConfigError(f"{path}: {reader.variables.hide(str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{path}: a part of it holds itself; check its * and & marks") from None


class _Reader:
    """Reads one file. It holds what the cameras share."""

    def __init__(self, folder: Path, server: ServerAddress) -> None:
        self.variables = Variables()
        self._folder, self._server = folder, server
        self._warnings: list[str] = []
        self._receivers: dict[str, Receiver | None] = {}
        # Each shared alert, with what it names that no camera so far has.
        self._unmatched: dict[str, dict[str, str]] = {}
        self._checks = self._camera_checks()

    def read(self, document: Mapping[str, Any]) -> WatchConfig:
        top = section(document, "", {"webhooks": "webhook", "files": "file"})
        # A key that starts with x- is a place for YAML anchors, as in a Compose file.
        top = {key: value for key, value in top.items() if not key.startswith("x_")}
        if (version := top.pop("version", None)) not in (None, "1", "1.0"):
            message = f"version is {brief(version)}, but this Framelane reads version {VERSION}"
            raise ConfigError(f"{message}; write that, or upgrade Framelane")
        _refuse_frigates(top, "")
        known = dict.fromkeys(("version", "cameras", "defaults", *KINDS, *self._checks), anything)
        check_settings(top, known)
        if top.get("cameras") is None:
            raise ConfigError("it names no camera; list them under cameras, each with a source")

        sections = {
            kind: self._unless_disabled(top.pop(kind), kind) for kind in KINDS if kind in top
        }
        self._receivers = read_receivers(sections, self._folder)
        if not any(self._receivers.values()):
            self._receivers["stdout"] = EventFile(STANDARD_OUTPUT)
        entries, under_defaults = named(top.pop("cameras"), "cameras"), top.pop("defaults", None)
        defaults = self._settings(under_defaults, "defaults")
        for name, value in self._settings(top, "").items():
            if defaults.setdefault(name, value) != value:
                raise ConfigError(f"{name} is given at the top and under defaults; keep one")

        found = (self._camera(name, entry, defaults) for name, entry in entries.items())
        cameras = {camera.name: camera for camera in found if camera}
        _refuse_clashes(cameras)
        for name, unmatched in self._unmatched.items():
            for sentence in unmatched.values():
                fault = f"defaults.alerts.{name} fits no camera: {sentence}"
                if len(cameras) == len(entries):
                    raise ConfigError(fault)
                self._warnings.append(fault)  # it may be for one that is not enabled
        receivers = {name: receiver for name, receiver in self._receivers.items() if receiver}
        return WatchConfig(cameras, receivers, self.variables, self._warnings)

    def _unless_disabled(self, entry: Any, place: str) -> Any:
        """`entry` with its variables filled in. What is switched off needs none of its own."""
        if isinstance(entry, list):
            return [self._unless_disabled(item, place) for item in entry]
        if isinstance(entry, Mapping):
            switch = {key: entry[key] for key in ("enabled", "name") if key in entry}
            with suppress(ValueError):
                if not values.flag(self.variables.fill(entry.get("enabled"), place)):
                    entry = switch
        return self.variables.fill(entry, place)

    def _camera_checks(self) -> dict[str, values.Check[Any]]:
        checks = checks_of(StreamSettings) | checks_of(Options)
        checks = {name: check for name, check in checks.items() if name not in _NOT_SETTINGS}
        checks |= dict.fromkeys(("workflow", "enabled", "snapshots"), values.flag)
        checks |= dict.fromkeys(("server", "lines", "zones", "alerts"), anything)
        checks |= dict.fromkeys(_TIMES, lambda value: values.positive(duration(value)))
        checks |= dict.fromkeys(("annotate", "ca_file"), path_from(self._folder))
        return checks | {"source": text, "model": text}

    def _settings(self, entry: Any, place: str) -> dict[str, Any]:
        """A camera's or the defaults' settings, checked. None takes a default back."""
        given = section(self._unless_disabled(entry, place), place, _SOURCE_NAMES if place else {})
        _refuse_frigates(given, place)
        if "source" in given and not place.startswith("cameras"):
            raise ConfigError(f"{within(place, 'source')} belongs to a camera; move it under one")
        if isinstance(given.get("snapshots"), Mapping):  # as Frigate has it
            switch = checked(given["snapshots"], within(place, "snapshots"), {"enabled": anything})
            given["snapshots"] = switch.get("enabled")
        found = dict.fromkeys(given) | check_settings(given, self._checks, place and f"{place}.")
        for name, value in found.items():
            here = within(place, name)
            if value is not None and name == "server":
                found[name] = self._server_settings(value, here)
            elif value is not None and name in ("lines", "zones"):
                found[name] = _shapes(name, value, here)
            elif value is not None and name == "alerts":
                found[name] = {
                    alert: None
                    if rule is None
                    else read_rule(rule, f"{here}.{alert}", self._receivers)
                    for alert, rule in alerts_by_name(value, here).items()
                }
        return found

    def _server_settings(self, value: Any, place: str) -> dict[str, Any]:
        checks = {"url": text, "token": text, "token_file": path_from(self._folder)}
        timeout = {"timeout": lambda value: values.positive(duration(value))}
        return checked({"url": value} if isinstance(value, str) else value, place, checks | timeout)

    def _camera(self, name: str, entry: Any, defaults: dict[str, Any]) -> CameraConfig | None:
        place = within("cameras", name)
        own = self._settings({"source": entry} if isinstance(entry, str) else entry, place)
        given = _over(own, defaults)
        if not given.pop("enabled", True):
            return None
        for needed, example in (("source", "rtsp://HOST/PATH"), ("model", "NAME")):
            if not given.get(needed, "").strip():
                raise ConfigError(f"{place} has no {needed}; add {needed}: {example}")
        source, model = self._source(given.pop("source").strip()), given.pop("model").strip()
        server = self._address(given.pop("server", {}), defaults.get("server") or {}, place)
        workflow, rules = given.pop("workflow", False), given.pop("alerts", None)
        offline_after = given.pop("offline_after", max(15.0, 3 / given.get("fps", 1)))
        is_plain = not given.get("lines") and "zones" not in given and given.get("track", True)
        if is_plain:
            given["zones"] = _ONE_ZONE
        given["pixels"] = given.pop("snapshots", True)
        keywords = {key: value for key, value in given.items() if value != {}}
        with at_place(place):
            options = split_settings(keywords)[1]
            try:
                find_sources({name: source}, options)
            except FileNotFoundError as error:  # it may be a webcam that is not plugged in yet
                advice = "an address must start with rtsp:// or the like"
                self._warnings.append(f"{place}.source: there is no {error.filename}; {advice}")
        if rules is not None:
            rules = self._fitting(rules, own.get("alerts") or {}, options, place)
            if given.get("only_changes") and any(rule.stay for rule in rules.values()):
                message = f"{place}: only_changes skips the frames that would show a stay"
                raise ConfigError(f"{message}; use adaptive: true in its place")
        feed = Feed(source, server, model, workflow, keywords, is_plain)
        return CameraConfig(name, feed, rules, offline_after)

    def _source(self, source: str) -> str:
        if re.match(r"-$|\d+$|\w+://", source):
            return source
        path = path_from(self._folder)(source)
        # An address that lacks its scheme must stay as it is, to be redacted.
        return source if lacks_scheme(source) and not os.path.exists(path) else path

    def _address(
        self, settings: Mapping[str, Any], default: Mapping[str, Any], place: str
    ) -> ServerAddress:
        base = self._server
        main = default.get("url", base.url)
        # The command's token is for the main server, and must not be sent to a camera's own.
        if settings.get("url", main).rstrip("/") != main.rstrip("/"):
            base = replace(base, token=None, token_file=None)
        if "token" in settings:
            base = replace(base, token_file=None)
        server = replace(base, **settings)
        try:
            replace(server, token_file=None).connect().close()
        except (ServerError, UserError) as error:
            raise ConfigError(f"the server of {place}: {error}") from None
        if server.token_file and not Path(server.token_file).is_file():
            self._warnings.append(f"the server of {place}: there is no {server.token_file}")
        return server

    def _fitting(
        self, rules: Mapping[str, Rule], own: Mapping[str, Any], options: Options, place: str
    ) -> dict[str, Rule]:
        """A camera's alerts. A shared one may name lines and zones that only other cameras have."""
        enabled = {name: rule for name, rule in rules.items() if rule.enabled}
        for name, rule in enabled.items():
            lacking = misfits(rule, options)
            if name not in own:
                earlier = self._unmatched.get(name, lacking)
                self._unmatched[name] = {key: earlier[key] for key in earlier if key in lacking}
            elif lacking:
                raise ConfigError(f"{place}.alerts.{name}: {next(iter(lacking.values()))}")
        return enabled


def _over(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A camera's settings over the defaults. Those that hold named entries merge by name."""
    chooses = any(own.get(name) is not None for name in CHOICES)
    merged = {key: value for key, value in defaults.items() if not (chooses and key in CHOICES)}
    for key, value in own.items():
        shared: Any = merged.get(key)
        is_merged = value and isinstance(value, dict) and shared
        # One server's token must not be sent to another.
        if key == "server" and is_merged and value.keys() & {"url", "token", "token_file"}:
            shared = {name: shared[name] for name in shared if not name.startswith("token")}
        merged[key] = shared | value if is_merged else value
    for key in ("lines", "zones", "alerts"):
        if merged.get(key):
            merged[key] = {name: item for name, item in merged[key].items() if item is not None}
    return {key: value for key, value in merged.items() if value is not None}


def _shapes(kind: str, value: Any, place: str) -> dict[str, Any]:
    """Lines or zones by name, as the option has them or each with `coordinates` as in Frigate."""
    check = checks_of(Options)[kind]
    if isinstance(value, str) or (
        isinstance(value, list) and all(isinstance(v, str) for v in value)
    ):
        value = check_settings({place: value}, {place: check})[place]
    shapes: dict[str, Any] = {}
    for name, points in named(value, place).items():
        here = f"{place}.{name}"
        if isinstance(points, Mapping):
            settings = section(points, here, {"points": "coordinates"})
            if moved := settings.keys() & {"objects", "loitering_time"}:
                raise ConfigError(f"{here}.{moved.pop()} belongs in an alert; move it under alerts")
            points = checked(settings, here, {"coordinates": anything}).get("coordinates", [])
        if isinstance(points, list) and all(isinstance(point, str) for point in points):
            points = ",".join(points)  # each may be a pair, as in "- 0.1,0.5"
        try:
            shapes[name] = None if points is None else check({name: points})[name]
        except ValueError as error:
            raise ConfigError(f"{here}: expected {error}") from None
        if (largest := max(shapes[name] or [0])) > 1:
            message = f"{here} has {largest:g}, but points are fractions from 0 to 1"
            raise ConfigError(f"{message}; divide each x by the width, and each y by the height")
    return shapes


def _refuse_frigates(settings: Mapping[str, Any], place: str) -> None:
    for name in settings:
        if name in _FRIGATES:
            raise ConfigError(f"{within(place, name)} is a setting of Frigate's; {_FRIGATES[name]}")


def _refuse_clashes(cameras: Mapping[str, CameraConfig]) -> None:
    for setting in ("annotate", "preview_port"):
        users: dict[Any, str] = {}
        for name, camera in cameras.items():
            value = camera.feed.keywords.get(setting)
            if value and users.setdefault(value, name) != name:
                message = f"cameras {users[value]} and {name} have the same {setting}"
                raise ConfigError(f"{message}; give each its own")
