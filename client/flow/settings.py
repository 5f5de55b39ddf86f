"""How a stream is read and sent, beside the request options."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...analysis import Stage
from ...analysis.attributes import Attribute, check_attributes
from ...wire import InputError, Options, values
from ...wire.fields import check_names, check_options, checks_of, declare
from ...wire.options import SAMPLING, STAGES
from .records import VideoPacket

# The settings with which the same frames may get other results.
CHANGE_RESULTS = ("shrink", "quality", "passthrough", "only_changes", "min_change")
# The request options that a stream does not take. It answers every frame that it chooses.
NOT_IN_STREAMS = ("stream", "describe", "auto_rate")
# What a source that is added to a stream may have of its own, since no request depends on it.
PER_SOURCE = (
    *SAMPLING, *STAGES, "duration", "live", "transport", "camera_timeout", "verify_tls", "ca_file",
    "tls_fingerprint", "stages", "attributes", "on_record", "first_id", "on_packet",
)  # fmt: skip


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


def _fingerprint(value: Any) -> str:
    digits = str(value).strip().replace(":", "").lower()
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError("a certificate's SHA-256, as 64 hex digits")
    return digits


def _address(value: Any) -> str:
    if not isinstance(value, str):
        # Not a ValueError, whose message would quote the value with its secrets.
        raise InputError("bad_option", "it must be text, such as https://host/path")
    return value


def _stage_maker(value: Any) -> Any:
    if not callable(value):
        raise ValueError("a function that returns new stages, such as lambda: [MyStage()]")
    return value


def _record_taker(value: Any) -> Any:
    if not callable(value):
        raise ValueError("a function that takes a source's name and an object's record")
    return value


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamSettings:
    """The keyword arguments of `Client.stream`. docs/streaming.md says what each does."""

    duration: float | None = declare(values.positive)
    max_latency: float = declare(values.positive, 0.5)
    shrink: bool = declare(values.flag, True)
    quality: int | None = declare(values.whole(1, 100))
    mix_sources: bool = declare(values.flag, True)
    passthrough: bool = declare(values.flag, False)
    only_changes: bool = declare(values.flag, False)
    min_change: float = declare(values.fraction, 0.05)
    live: bool = declare(values.flag, False)
    bgr: bool = declare(values.flag, False)
    transport: str = declare(values.one_of("tcp", "udp"), "tcp")
    camera_timeout: float = declare(values.positive, 3.0)
    verify_tls: bool = declare(values.flag, True)
    ca_file: str | None = declare(_certificates)
    tls_fingerprint: tuple[str, ...] = declare(values.several(_fingerprint), ())
    annotate: str | None = declare(_path)
    preview: bool = declare(values.flag, False)
    preview_port: int = declare(values.whole(0, 65535), 0)
    pixels: bool = declare(values.flag, False)
    stages: Callable[[], Sequence[Stage]] | None = declare(_stage_maker)
    webhook: str | None = declare(_address)
    attributes: Mapping[str, Attribute] | None = declare(check_attributes)
    on_record: Callable[[str, dict[str, Any]], object] | None = declare(_record_taker)

    # These three are for `watch`. `on_packet` is given all of a camera's packets, chosen or not.
    first_id: int = declare(values.whole(1), 1)
    on_packet: Callable[[VideoPacket], object] | None = declare(lambda function: function)
    needs_attributes: bool = declare(values.flag, True)

    def __post_init__(self) -> None:
        if self.passthrough and self.only_changes:
            message = "passthrough sends video as it is, so only_changes cannot skip frames"
            raise InputError("bad_option", f"{message}; keep one")

    @property
    def checks_certificates(self) -> bool:
        """Whether a camera that is reached over TLS must prove who it is."""
        return self.verify_tls or self.ca_file is not None or bool(self.tls_fingerprint)

    @property
    def watched(self) -> bool:
        """Whether a picture must be kept of each frame until its answer comes."""
        return self.preview or self.annotate is not None

    @property
    def keeps_pixels(self) -> bool:
        """Whether each whole frame must be kept until its answer comes."""
        return self.pixels or self.webhook is not None or bool(self.attributes)


def split_settings(given: Mapping[str, Any]) -> tuple[StreamSettings, Options]:
    """Sort the keywords of `Client.stream` into its own settings and the request options."""
    checks = checks_of(StreamSettings)
    options = [name for name in checks_of(Options) if name not in NOT_IN_STREAMS]
    check_names(given, [*checks, *options])
    own = check_options({name: given[name] for name in given if name in checks}, checks)
    asked = Options.parse({name: value for name, value in given.items() if name not in checks})
    needs_tracks = own.get("attributes") or own.get("on_record")
    return StreamSettings(**own), tracked(asked) if needs_tracks else asked


def tracked(options: Options) -> Options:
    """The options with tracks, which an object's record and its attributes need."""
    if options.track is False:
        message = "attributes and records of objects need tracks; leave track=false out"
        raise InputError("bad_option", message)
    return options if options.tracks else replace(options, track=True)
