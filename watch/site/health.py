"""Whether a site is well, and if not why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...web.answers import Answer


class Fault(NamedTuple):
    """Something that is wrong.

    Attributes:
        part: "cameras", "receivers" or "storage".
        kind: What is wrong, in words that name nothing.
        message: The same with its name and its cause.
    """

    part: str
    kind: str
    message: str


def faults_of(status: Mapping[str, Any]) -> Iterator[Fault]:
    """The faults in a fleet's status. A recording that has played to its end is none."""
    if not status["cameras"]:
        yield Fault("cameras", "no camera is watched", "no camera is watched")
    for name, camera in status["cameras"].items():
        state, cause = camera["state"], f" ({camera['error']})" if camera["error"] else ""
        if state in ("starting", "offline") or (state == "ended" and cause):
            how = "has failed" if state == "ended" else f"is {state}"
            yield Fault("cameras", f"a camera {how}", f"the camera {name} {how}{cause}")
    for name, receiver in status["receivers"].items():
        if receiver["error"]:
            message = f"the receiver {name} is failing ({receiver['error']})"
            waiting = f", with {receiver['pending']} waiting" if receiver["pending"] else ""
            yield Fault("receivers", "a receiver is failing", message + waiting)
    if error := status["storage"]["error"]:
        yield Fault("storage", "the storage is failing", error)


def health(status: Mapping[str, Any], is_admitted: bool) -> Answer:
    """The answer on /health. A caller who lacks the token is told no name and no cause."""
    reasons = [fault.message if is_admitted else fault.kind for fault in faults_of(status)]
    fields: dict[str, Any] = {"status": "unhealthy" if reasons else "healthy"}
    if reasons:
        fields["reason"] = "; ".join(dict.fromkeys(reasons))
    if is_admitted:
        fields["warnings"] = [
            {"camera": name, **warning}
            for name, camera in status["cameras"].items()
            for warning in camera["warnings"]
        ]
    return Answer.of_json(fields, 503 if reasons else 200)
