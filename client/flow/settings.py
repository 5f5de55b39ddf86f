"""How a stream is read and sent, beside the request options."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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


def _function(what: str) -> values.Check[Any]:
    def check(value: Any) -> Any:
        if not callable(value):
            raise ValueError(f"a function that {what}")
        return value

    return check


_stage_maker = _function("returns new stages, such as lambda: [MyStage()]")
_record_taker = _function("takes a source's name and an object's record")
# A setting that has a panel is a flag of `framelane stream`, and --help shows it there.
_reading, _sending, _output = (partial(declare, panel=n) for n in ("Reading", "Sending", "Output"))


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamSettings:
    """The keyword arguments of `Client.stream`. docs/streaming.md says what each does."""

    duration: float | None = _reading(values.positive, None, "Stop after this many seconds")
    max_latency: float = _reading(values.positive, 0.5, "Seconds from capture to answer")
    live: bool = _reading(values.flag, False, "Drop a pipe's old frames too")
    transport: str = _reading(values.one_of("tcp", "udp"), "tcp", "For RTSP: tcp or udp")
    camera_timeout: float = _reading(values.positive, 3.0, "Reconnect after this much silence")
    verify_tls: bool = _reading(values.flag, True, "Check rtsps and https cameras' certificates")
    ca_file: str | None = _reading(_certificates, None, "Check them against this PEM file")
    tls_fingerprint: Sequence[str] = _reading(
        values.several(_fingerprint), (), "Trust the certificate with this SHA-256; may repeat"
    )
    shrink: bool = _sending(values.flag, True, "Scale frames to the model's size first")
    compress: bool = _sending(values.flag, False, "Compress frames for this machine's server too")
    quality: int | None = _sending(values.whole(1, 100), None, "Always send JPEGs of this quality")
    mix_sources: bool = _sending(values.flag, True, "Let cameras' frames share requests")
    passthrough: bool = _sending(values.flag, False, "Send H.264 or HEVC as it is, a GOP at a time")
    only_changes: bool = _sending(
        values.flag, False, "Skip frames that hardly differ from the last"
    )
    min_change: float = _sending(values.fraction, 0.05, "What counts as a change, 0 to 1")
    annotate: str | None = _output(_path, None, "Draw the answers into this video")
    preview: bool = _output(values.flag, False, "Show the streams on a web page")
    preview_port: int = _output(values.whole(0, 65535), 0, "The page's port; any free one if 0")
    webhook: str | None = _output(_address, None, "Post each event here, with a snapshot")
    bgr: bool = declare(values.flag, False)
    pixels: bool = declare(values.flag, False)
    stages: Callable[[], Sequence[Stage]] | None = declare(_stage_maker)
    attributes: Mapping[str, Attribute] | None = declare(check_attributes)
    on_record: Callable[[str, dict[str, Any]], object] | None = declare(_record_taker)

    # These are for `watch`. `on_packet` is given all of a camera's packets, chosen or not.
    # `shared_pixels` is `pixels`, but the frames of a still stretch may share one picture.
    shared_pixels: bool = declare(values.flag, False)
    first_id: int = declare(values.whole(1), 1)
    on_packet: Callable[[VideoPacket], object] | None = declare(_function("takes a packet"))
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
        is_given = self.pixels or self.shared_pixels
        return is_given or self.webhook is not None or bool(self.attributes)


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
