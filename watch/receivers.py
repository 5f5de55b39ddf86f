"""The `file`, `webhook` and `mqtt` sections of a file of cameras."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..client.events import EventFile, Mqtt, Receiver, Webhook
from ..client.flow.settings import StreamSettings
from ..wire import values
from ..wire.errors import ConfigError
from ..wire.fields import checks_of
from .document import anything, at_place, checked, duration, named, path_from, text

STANDARD_OUTPUT = "/dev/stdout"

_COMMON: dict[str, values.Check[Any]] = {"name": text, "enabled": values.flag}
_Made = tuple[dict[str, Any], Callable[[], Receiver]]


def read_receivers(sections: Mapping[str, Any], folder: Path) -> dict[str, Receiver | None]:
    """The receivers that `sections` give, by name. One that is not enabled is None.

    Args:
        sections: The value of each of the keys in `KINDS` that the file has.
        folder: The file's folder, which paths are taken from.
    """
    receivers: dict[str, Receiver | None] = {}
    for kind, given in sections.items():
        entries = given if isinstance(given, list) else [given]
        for number, entry in enumerate(entries, 1):
            place = kind if len(entries) == 1 else f"{kind}[{number}]"
            settings, make = KINDS[kind](entry, place, folder)
            name = settings.pop("name", None)
            with at_place(place):
                receiver = make() if settings.pop("enabled", True) else None
            if name in receivers:
                raise ConfigError(f"{place}.name is {name}, as another receiver's is; rename one")
            # A queue goes with its name, so the name must not hang on the order of the list.
            name = name or (receiver.shown if receiver and len(entries) > 1 else kind)
            receivers[f"{name} ({number})" if name in receivers else name] = receiver
    return receivers


def _file(entry: Any, place: str, folder: Path) -> _Made:
    in_folder = path_from(folder)
    checks = _COMMON | {
        "path": lambda value: STANDARD_OUTPUT if value == "-" else in_folder(value),
        "snapshots": _snapshot_folder(in_folder),
    }
    settings = checked({"path": entry} if isinstance(entry, str) else entry, place, checks)

    def make() -> Receiver:
        _need(settings, "path", place)
        if Path(settings["path"]).suffix.lower() in (".csv", ".yaml", ".yml"):
            raise ConfigError(f"{place} is written as JSON Lines; give it a name that ends .jsonl")
        return EventFile(**settings)

    return settings, make


def _snapshot_folder(in_folder: values.Check[str]) -> values.Check[str]:
    def check(value: Any) -> str:
        if str(value).lower() in ("true", "false", "yes", "no", "on", "off"):
            raise ValueError("a folder; for no snapshots, write snapshots: false under defaults")
        return in_folder(value)

    return check


def _webhook(entry: Any, place: str, folder: Path) -> _Made:
    checks = _COMMON | {
        "url": text,
        "headers": anything,
        "timeout": lambda value: values.positive(duration(value)),
        "ca_file": _certificates(folder),
    }
    settings = checked({"url": entry} if isinstance(entry, str) else entry, place, checks)

    def make() -> Receiver:
        _need(settings, "url", place)
        headers = named(settings.get("headers"), f"{place}.headers")
        settings["headers"] = {name: text(value) for name, value in headers.items()}
        return Webhook(**settings)

    return settings, make


def _mqtt(entry: Any, place: str, folder: Path) -> _Made:
    checks = _COMMON | dict.fromkeys(("host", "user", "password", "topic_prefix"), text)
    checks |= {"client_id": text, "port": values.whole(1, 65535), "tls": values.flag}
    checks["ca_file"] = _certificates(folder)
    aliases = {"url": "host", "username": "user", "tls_ca_certs": "ca_file"}
    given = {"host": entry} if isinstance(entry, str) else entry
    settings = checked(given, place, checks, **aliases)

    def make() -> Receiver:
        _need(settings, "host", place)
        scheme, _, host = settings.pop("host").strip().rstrip("/").rpartition("://")
        if settings.pop("tls", False) or "ca_file" in settings:
            scheme = "mqtts" if scheme in ("", "mqtt") else scheme
        if host.count(":") > 1 and not any(sign in host for sign in "[@"):
            host = f"[{host}]"
        port = f":{settings.pop('port')}" if "port" in settings else ""
        return Mqtt(f"{scheme or 'mqtt'}://{host}{port}", **settings)

    return settings, make


def _certificates(folder: Path) -> values.Check[str]:
    return lambda value: checks_of(StreamSettings)["ca_file"](path_from(folder)(value))


def _need(settings: Mapping[str, Any], name: str, place: str) -> None:
    if not settings.get(name):
        raise ConfigError(f"{place} has no {name}; give it one, or remove it")


KINDS = {"file": _file, "webhook": _webhook, "mqtt": _mqtt}
