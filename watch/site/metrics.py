"""A fleet's status as Prometheus metrics. docs/site.md lists them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from ...web.answers import Answer
from ..health import UP
from .health import faults_of

# Each metric's meaning. A name that ends in _total is a counter's.
_MEANINGS = {
    "healthy": "1 if /health answers 200",
    "storage_bytes": "The size of the stored pictures and clips",
    "camera_up": "1 if the camera's frames are being answered",
    "camera_silent_seconds": "The time since the camera's last answer",
    "camera_latency_seconds": "The time from capture to answer, for the latest frame",
    "camera_frames_captured_total": "Frames that were chosen for the model",
    "camera_frames_answered_total": "Frames that were answered",
    "camera_frames_failed_total": "Frames that got an error",
    "camera_frames_dropped_total": "Frames that were dropped",
    "camera_reconnects_total": "Times that the camera was opened again",
    "camera_events_total": "Alerts that were raised",
    "camera_events_quieted_total": "Alerts that were left out in quiet periods",
    "camera_warning": "1 for each warning that the camera has",
    "line_crossings_total": "Objects that crossed a line",
    "zone_objects": "Objects that are in a zone now",
    "receiver_up": "1 unless the latest try to reach the receiver failed",
    "receiver_events_pending": "Events that wait for the receiver",
    "receiver_events_delivered_total": "Events that the receiver took",
    "receiver_events_dropped_total": "Events that the receiver will never get",
}

Sample = tuple[str, dict[str, str], float]


class _Status(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> list[Metric]:
        families = {name: _family(name) for name in _MEANINGS}
        for name, labels, value in _samples(self._status):
            families[name].add_sample(f"framelane_{name}", labels, value)
        return list(families.values())


def metrics(status: Mapping[str, Any]) -> Answer:
    """The answer on /metrics."""
    kind = "text/plain; version=0.0.4; charset=utf-8"
    return Answer(200, {"content-type": kind}, generate_latest(_Status(status)))


def _family(name: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"framelane_{name.removesuffix('_total')}", _MEANINGS[name], kind)


def _samples(status: Mapping[str, Any]) -> Iterator[Sample]:
    yield "healthy", {}, not any(faults_of(status))
    yield "storage_bytes", {}, status["storage"]["bytes"]
    for name, camera in status["cameras"].items():
        for metric, labels, value in _camera_samples(camera):
            yield metric, {"camera": name, **labels}, value
    for name, receiver in status["receivers"].items():
        own = {"receiver": name}
        yield "receiver_up", own, not receiver["error"]
        yield "receiver_events_pending", own, receiver["pending"]
        yield "receiver_events_delivered_total", own, receiver["delivered"]
        # A counter that first appears at 1 shows no increase, so these start at 0.
        for reason, count in ({"refused": 0} | receiver["dropped"]).items():
            yield "receiver_events_dropped_total", own | {"reason": reason}, count


def _camera_samples(camera: Mapping[str, Any]) -> Iterator[Sample]:
    yield "camera_up", {}, camera["state"] in UP
    yield "camera_silent_seconds", {}, camera["silent_seconds"]
    if camera["latency_ms"] is not None:
        yield "camera_latency_seconds", {}, camera["latency_ms"] / 1000
    for outcome in ("captured", "answered", "failed"):
        yield f"camera_frames_{outcome}_total", {}, camera[outcome]
    for reason, count in ({"stale": 0} | camera["dropped"]).items():
        yield "camera_frames_dropped_total", {"reason": reason}, count
    yield "camera_reconnects_total", {}, camera["reconnects"]
    yield "camera_events_total", {}, camera["events"]
    yield "camera_events_quieted_total", {}, camera["quieted"]
    for code in {warning["code"] for warning in camera["warnings"]}:
        yield "camera_warning", {"code": code}, 1
    for line, directions in camera["crossings"].items():
        for direction, count in directions.items():
            yield "line_crossings_total", {"line": line, "direction": direction}, count
    for zone, labels in camera["occupancy"].items():
        yield "zone_objects", {"zone": zone}, sum(labels.values())
