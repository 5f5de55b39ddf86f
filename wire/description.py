"""The answer to `describe`, as a typed record."""

from __future__ import annotations

import hashlib
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

from .limits import Limits
from .options import Options

_SENT_LIMITS = ("request_bytes", "results", "frame_pixels")
_LEFT_OUT_IF_NONE = ("tuning", "machine", "build", "packed")


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """What a model or a workflow takes and gives.

    Attributes:
        model: Its name.
        task: What its output means, such as "detect". For a workflow, that of its first model.
        gives: The fields that its results have.
        options: The options that it acts on, besides those that choose frames.
        own_stages: Whether its handler has stages of its own, which must see a video whole.
        input: What may be done to a frame before it is sent, as `ModelInput` reads it.
        clip_frames: The frames in each clip, or None for a model that answers single frames.
        labels: The names of its classes, in class order.
        threshold: The score below which it leaves boxes out.
        defaults: The options that its archive has for what a request leaves open.
        limits: The most that one request may cost.
        identity: The digest by which the model is known again.
        tuning: What `tune` chose for it.
        machine: The `this_machine` of where it runs.
        build: The digest of its archive's file, which the gateway adds.
        packed: When that was packed, which the gateway adds.
    """

    model: str
    task: str
    gives: Sequence[str] = ()
    options: Sequence[str] = ()
    own_stages: bool = False
    input: Mapping[str, Any] = field(default_factory=dict)
    clip_frames: int | None = None
    labels: Sequence[str] | None = None
    threshold: float = 0
    defaults: Options = field(default_factory=Options)
    limits: Limits = field(default_factory=Limits)
    identity: str | None = None
    tuning: Mapping[str, Any] | None = None
    machine: str | None = None
    build: str | None = None
    packed: str | None = None

    def to_dict(self) -> dict[str, Any]:
        facts = {each.name: getattr(self, each.name) for each in fields(self)}
        facts |= {"defaults": self.defaults.given(), "limits": sent_limits(self.limits)}
        return {name: fact for name, fact in facts.items() if fact or name not in _LEFT_OUT_IF_NONE}

    @classmethod
    def from_dict(cls, facts: Mapping[str, Any]) -> Description:
        """Read a reply to `describe`. What only a newer server knows of is passed over."""
        known = _fields_of(cls, facts)
        known["defaults"] = Options.parse(_fields_of(Options, known.get("defaults", {})))
        known["limits"] = Limits(**_fields_of(Limits, known.get("limits", {})))
        return cls(**known)


@cache
def this_machine() -> str:
    """A digest by which a client tells a server beside it from a tunnel to one elsewhere."""
    boot = Path("/proc/sys/kernel/random/boot_id")  # which containers share with their host
    name = boot.read_text() if boot.exists() else socket.gethostname()
    return hashlib.sha256(name.encode()).hexdigest()[:8]


def sent_limits(limits: Limits) -> dict[str, int]:
    """The limits that a description states."""
    return {name: getattr(limits, name) for name in _SENT_LIMITS}


def _fields_of(record: type, given: Mapping[str, Any]) -> dict[str, Any]:
    names = (each.name for each in fields(record))
    return {name: given[name] for name in names if given.get(name) is not None}
