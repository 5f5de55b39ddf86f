"""Replies as typed records, and their JSON form."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .errors import Notice

Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Label:
    label: str
    score: float


@dataclass(frozen=True, slots=True)
class Box:
    """A detection. `box` is x1, y1, x2, y2 in the upright source frame's pixels."""

    label: str
    score: float
    box: Rectangle
    labels: list[Label] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """What a body holds: a "video" or "images", upright and with square pixels."""

    kind: str
    frames: int
    width: int | None = None
    height: int | None = None
    duration: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Source.__dataclass_fields__}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Source:
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__ if name in fields})


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The answer for one frame or clip. Fields that the model's task does not give are None.

    `source` is set by `Client.stream`. `extra` holds whatever else the reply had, such as the
    fields of a custom handler.
    """

    source: str | None = None
    index: int
    time: float | None = None
    start: float | None = None
    end: float | None = None
    indices: list[int] | None = None
    labels: list[Label] | None = None
    boxes: list[Box] | None = None
    embedding: list[float] | None = None
    error: Notice | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        kept = {"time", "start", "end"} if self.indices is not None else {"time"}
        pairs = ((name, getattr(self, name)) for name in _RESULT_FIELDS)
        known = {name: _plain(value) for name, value in pairs if value is not None or name in kept}
        return known | self.extra

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Result:
        known = {name: fields[name] for name in _RESULT_FIELDS if fields.get(name) is not None}
        if "labels" in known:
            known["labels"] = _labels(known["labels"])
        if "boxes" in known:
            known["boxes"] = [_box(box) for box in known["boxes"]]
        if "error" in known:
            known["error"] = Notice.from_dict(known["error"])
        return cls(**known, extra={k: v for k, v in fields.items() if k not in _RESULT_FIELDS})


_RESULT_FIELDS = [name for name in Result.__dataclass_fields__ if name != "extra"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """A whole reply."""

    model: str
    source: Source
    results: list[Result]
    warnings: list[Notice] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "source": self.source.to_dict(),
            "results": [result.to_dict() for result in self.results],
            "warnings": [warning.to_dict() for warning in self.warnings],
        }

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Prediction:
        return cls(
            model=fields["model"],
            source=Source.from_dict(fields["source"]),
            results=[Result.from_dict(result) for result in fields["results"]],
            warnings=[Notice.from_dict(warning) for warning in fields["warnings"]],
        )


def to_json(value: Any) -> bytes:
    """Compact, valid JSON. NaN raises ValueError, and arrays and tensors become lists."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=_listed).encode()


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot go into JSON")
    return value.tolist()


def _labels(items: list[Mapping[str, Any]]) -> list[Label]:
    return [Label(item["label"], item["score"]) for item in items]


def _box(fields: Mapping[str, Any]) -> Box:
    x1, y1, x2, y2 = fields["box"]
    labels = _labels(fields["labels"]) if "labels" in fields else None
    return Box(fields["label"], fields["score"], (x1, y1, x2, y2), labels)


def _plain(value: Any) -> Any:
    if isinstance(value, Notice):
        return value.to_dict()
    if isinstance(value, Label):
        return {"label": value.label, "score": value.score}
    if isinstance(value, Box):
        box = {"label": value.label, "score": value.score, "box": list(value.box)}
        return box if value.labels is None else box | {"labels": _plain(value.labels)}
    if isinstance(value, list) and value and isinstance(value[0], Label | Box):
        return [_plain(item) for item in value]
    return value
