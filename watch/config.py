"""From a file of cameras to what each camera is run with. docs/watch.md describes the file."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..client import Client, ServerError
from ..client.events import Receiver
from ..client.flow.settings import PER_SOURCE, split_settings
from ..client.http.addresses import lacks_scheme, redact_typed
from ..client.sources.discovery import find_sources
from ..common.errors import UserError
from ..common.yaml_files import read_yaml
from ..wire import InputError, values
from ..wire.errors import ConfigError, brief
from ..wire.options import CHOICES
from ..wire.shapes import Shapes
from .document import within
from .receivers.file import EventFile
from .receivers.settings import KINDS, STANDARD_OUTPUT, read_receivers
from .rules import Rule, misfits
from .settings import CamerasFile, ClipSettings, Defaults, ServerSettings, StorageSettings
from .stages import WHOLE_FRAME
from .variables import Variables

VERSION = 1

_ONE_ZONE = {WHOLE_FRAME: (0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0)}


@dataclass(frozen=True, slots=True)
class Feed:
    """All that a camera's stream is made from, so that any change to it needs a new stream.

    `keywords` are the stream settings and request options, as `Client.stream` takes them. A feed
    `is_plain` if the file gave it no lines or zones, and its one zone is then the whole frame.
    """

    source: str = field(repr=False)
    server: ServerSettings
    model: str
    workflow: bool
    keywords: dict[str, Any]
    is_plain: bool

    @property
    def shown(self) -> str:
        """Its source, with no password."""
        return redact_typed(self.source) if "://" in self.source else self.source

    @property
    def shapes(self) -> tuple[Shapes, Shapes]:
        """The lines and zones to draw."""
        drawn = {} if self.is_plain else self.keywords
        return drawn.get("lines", {}), drawn.get("zones", {})

    @property
    def shared_part(self) -> object:
        """What must be equal for two feeds to share a stream."""
        if any(map(self.keywords.get, ("annotate", "preview", "webhook"))):
            return object()  # these are outputs of a whole stream
        shared = {name: value for name, value in self.keywords.items() if name not in PER_SOURCE}
        return self.server, self.model, self.workflow, shared


@dataclass(frozen=True, slots=True)
class CameraConfig:
    """One camera, with the defaults filled in. With `rules` of None, every event is sent."""

    name: str
    feed: Feed
    rules: dict[str, Rule] | None
    offline_after: float
    snapshots: bool = True
    clips: ClipSettings | None = None


@dataclass(frozen=True, slots=True)
class WatchConfig:
    """A whole file: its enabled cameras and receivers, and `warnings` of what may be mistakes."""

    cameras: dict[str, CameraConfig]
    receivers: dict[str, Receiver]
    storage: StorageSettings
    variables: Variables
    warnings: list[str]


def read_config(path: Path, server: ServerSettings | None = None) -> WatchConfig:
    """Read and check a file of cameras. It connects to nothing, and writes nothing.

    Args:
        path: The file. The paths in it are taken from its folder.
        server: The server for the cameras for which the file names none.

    Raises:
        ConfigError: The file has a mistake. The message names the file and the place.
    """
    reader = _Reader(path.absolute().parent, server or ServerSettings.model_construct())
    document = read_yaml(path)
    try:
        return reader.read(document)
    except ConfigError as error:
        raise ConfigError(f"{path}: {reader.variables.hide(str(error))}") from None


class _Reader:
    """Reads one file. It holds what the cameras share."""

    def __init__(self, folder: Path, server: ServerSettings) -> None:
        self.variables = Variables()
        self._folder, self._server = folder, server
        self._warnings: list[str] = []
        self._receivers: dict[str, Receiver | None] = {}
        # Each shared alert, with what it names that no camera so far has.
        self._unmatched: dict[str, dict[str, str]] = {}

    def read(self, document: Mapping[str, Any]) -> WatchConfig:
        # A key that starts with x- is a place for YAML anchors, as in a Compose file.
        top = {key: item for key, item in document.items() if not re.match("[xX][-_]", str(key))}
        version = next((top[key] for key in top if str(key).lower() == "version"), None)
        if version not in (None, "1", "1.0"):
            message = f"version is {brief(version)}, but this Framelane reads version {VERSION}"
            raise ConfigError(f"{message}; write that, or upgrade Framelane")
        file = CamerasFile.read(self.variables.fill(top, ""), "", self._folder)
        if file.cameras is None:
            raise ConfigError("it names no camera; list them under cameras, each with a source")

        given, defaults = file.given(), file.defaults.given() if file.defaults else {}
        self._receivers = read_receivers({k: given[k] for k in KINDS if k in given}, self._folder)
        if not any(self._receivers.values()):
            self._receivers["stdout"] = EventFile(STANDARD_OUTPUT)
        for name in (given.keys() - KINDS) & Defaults.model_fields.keys():
            if defaults.setdefault(name, given[name]) != given[name]:
                raise ConfigError(f"{name} is given at the top and under defaults; keep one")

        found = (self._camera(name, own.given(), defaults) for name, own in file.cameras.items())
        cameras = {camera.name: camera for camera in found if camera}
        _refuse_clashes(cameras)
        for name, unmatched in self._unmatched.items():
            for sentence in unmatched.values():
                fault = f"defaults.alerts.{name} fits no camera: {sentence}"
                if len(cameras) == len(file.cameras):
                    raise ConfigError(fault)
                self._warnings.append(fault)  # it may be for one that is not enabled
        receivers = {name: receiver for name, receiver in self._receivers.items() if receiver}
        return WatchConfig(cameras, receivers, file.storage, self.variables, self._warnings)

    def _camera(
        self, name: str, own: dict[str, Any], defaults: dict[str, Any]
    ) -> CameraConfig | None:
        place, given = within("cameras", name), _over(own, defaults)
        if not given.pop("enabled", True):
            return None
        for needed, example in (("source", "rtsp://HOST/PATH"), ("model", "NAME")):
            if not given.get(needed, "").strip():
                raise ConfigError(f"{place} has no {needed}; add {needed}: {example}")
        source, model = self._source(given.pop("source").strip()), given.pop("model").strip()
        server = self._address(own, defaults.get("server"), place)
        given.pop("server", None)
        workflow, rules = given.pop("workflow", False), given.pop("alerts", None)
        offline_after = given.pop("offline_after", max(15.0, 3 / given.get("fps", 1)))
        is_plain = not given.get("lines") and "zones" not in given and given.get("track", True)
        if is_plain:
            given["zones"] = _ONE_ZONE
        snapshots, clips = given.pop("snapshots", True), given.pop("clips", None)
        keywords = {key: value for key, value in given.items() if value != {}}
        try:
            options = split_settings(keywords)[1]
            find_sources({name: source}, options)
        except FileNotFoundError as error:  # it may be a webcam that is not plugged in yet
            advice = "an address must start with rtsp:// or the like"
            self._warnings.append(f"{place}.source: there is no {error.filename}; {advice}")
        except (InputError, OSError) as error:
            raise ConfigError(f"{place}: {error}") from None
        if rules is not None:
            rules = self._fitting(rules, own.get("alerts") or {}, keywords, place)
            if given.get("only_changes") and any(rule.stay for rule in rules.values()):
                message = f"{place}: only_changes skips the frames that would show a stay"
                raise ConfigError(f"{message}; use adaptive: true in its place")
        feed = Feed(source, server, model, workflow, keywords, is_plain)
        return CameraConfig(
            name, feed, rules, offline_after, snapshots, clips if clips and clips.enabled else None
        )

    def _source(self, source: str) -> str:
        if re.match(r"-$|\d+$|\w+://", source):
            return source
        path = str(self._folder / os.path.expanduser(source))
        # An address that lacks its scheme must stay as it is, to be redacted.
        return source if lacks_scheme(source) and not os.path.exists(path) else path

    def _address(
        self, own: Mapping[str, Any], default: ServerSettings | None, place: str
    ) -> ServerSettings:
        """The command's server, under the defaults', under the camera's own."""
        shared, mine = (part.given() if part else {} for part in (default, own.get("server")))
        main = shared.get("url", self._server.url)
        if "server" in own and not mine:
            shared = {}
        # One server's token must not be sent to another.
        if mine.keys() & {"url", "token", "token_file"}:
            shared = {name: shared[name] for name in shared if not name.startswith("token")}
        settings = shared | mine
        if settings.get("url", main).rstrip("/") != main.rstrip("/"):
            settings = {"token": "", "token_file": ""} | settings
        elif "token" in settings:
            settings = {"token_file": ""} | settings
        server = self._server.model_copy(update=settings)
        try:
            Client(server.url, token=server.token or None, timeout=server.timeout).close()
        except (ServerError, UserError) as error:
            raise ConfigError(f"the server of {place}: {error}") from None
        if server.token_file and not Path(server.token_file).is_file():
            self._warnings.append(f"the server of {place}: there is no {server.token_file}")
        return server

    def _fitting(
        self,
        rules: Mapping[str, Rule],
        own: Mapping[str, Any],
        keywords: Mapping[str, Any],
        place: str,
    ) -> dict[str, Rule]:
        """A camera's alerts. A shared one may name lines and zones that only other cameras have."""
        enabled = {name: rule for name, rule in rules.items() if rule.enabled}
        for name, rule in enabled.items():
            for wanted in set(rule.to or ()) - self._receivers.keys():
                where = f"{place if name in own else 'defaults'}.alerts.{name}.to"
                known = values.suggest(wanted, self._receivers)
                raise ConfigError(f"{where} has {brief(wanted)}, which is no receiver; {known}")
            lacking = misfits(rule, keywords)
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
        shared = merged.get(key)
        merged[key] = shared | value if value and isinstance(value, dict) and shared else value
    for key in ("lines", "zones", "alerts", "attributes"):
        if merged.get(key):
            merged[key] = {name: item for name, item in merged[key].items() if item is not None}
    return {key: value for key, value in merged.items() if value is not None}


def _refuse_clashes(cameras: Mapping[str, CameraConfig]) -> None:
    for setting in ("annotate", "preview_port"):
        users: dict[Any, str] = {}
        for name, camera in cameras.items():
            value = camera.feed.keywords.get(setting)
            if value and users.setdefault(value, name) != name:
                message = f"cameras {users[value]} and {name} have the same {setting}"
                raise ConfigError(f"{message}; give each its own")
