"""How a stream is read and sent, beside the request options."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ...wire import InputError, Options, values
from ...wire.errors import brief


def _setting(default: Any, check: values.Check[Any]) -> Any:
    return field(default=default, metadata={"check": check})


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("a path")
    return os.fsdecode(value)


def _certificates(value: Any) -> str:
    path = os.path.expanduser(_path(value))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise ValueError("a readable file of certificates in PEM form") from None
    return path


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamSettings:
    """The keyword arguments of `Client.stream`. docs/streaming.md says what each does."""

    duration: float | None = _setting(None, values.positive)
    max_latency: float = _setting(0.5, values.positive)
    shrink: bool = _setting(True, values.flag)
    quality: int | None = _setting(None, values.whole(1, 100))
    passthrough: bool = _setting(False, values.flag)
    only_changes: bool = _setting(False, values.flag)
    min_change: float = _setting(0.05, values.fraction)
    live: bool = _setting(False, values.flag)
    bgr: bool = _setting(False, values.flag)
    transport: str = _setting("tcp", values.one_of("tcp", "udp"))
    camera_timeout: float = _setting(3.0, values.positive)
    verify_tls: bool = _setting(False, values.flag)
    ca_file: str | None = _setting(None, _certificates)
    annotate: str | None = _setting(None, _path)
    preview: bool = _setting(False, values.flag)
    preview_port: int = _setting(0, values.whole(0, 65535))

    def __post_init__(self) -> None:
        if self.passthrough and self.only_changes:
            message = "passthrough sends video as it is, so only_changes cannot skip frames"
            raise InputError("bad_option", f"{message}; keep one")

    @property
    def checks_certificates(self) -> bool:
        """Whether a camera that is reached over TLS must prove who it is."""
        return self.verify_tls or self.ca_file is not None

    @property
    def watched(self) -> bool:
        """Whether a picture must be kept of each frame until its answer comes."""
        return self.preview or self.annotate is not None


def split_settings(given: Mapping[str, Any]) -> tuple[StreamSettings, Options]:
    checks = {setting.name: setting.metadata["check"] for setting in fields(StreamSettings)}
    known = [*checks, *(o.name for o in fields(Options) if o.name not in ("stream", "describe"))]
    parsed = {}
    for name, value in given.items():
        if name not in known:
            message = f"unknown option {brief(name)}; {values.suggest(name, known)}"
            raise InputError("bad_option", message)
        if name in checks and value is not None:
            try:
                parsed[name] = checks[name](value)
            except ValueError as error:
                message = f"{name} is {brief(value)}, but must be {error}"
                raise InputError("bad_option", message) from None
    return StreamSettings(**parsed), Options.parse(
        {k: v for k, v in given.items() if k not in checks}
    )
