"""Replies as typed records, and their JSON form."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import display
from .errors import Notice
from .to_supervision import to_detections

T = TypeVar("T")
Rectangle = tuple[float, float, float, float]
Event = dict[str, Any]
IDENTITY_HEADER = "Framelane-Identity"


@dataclass(frozen=True, slots=True)
class Label:
    """One class that a model gave a score to.

    Attributes:
        label: The name of the class.
        score: How sure the model is, usually from 0 to 1.
    """

    label: str
    score: float

    def to_dict(self) -> dict[str, Any]:
        """The label as it stands in a reply."""
        return {"label": self.label, "score": self.score}


@dataclass(frozen=True, slots=True)
class Box:
    """One object that a detector found. All places are in pixels of the upright source frame.

    Attributes:
        label: The name of the object's class.
        score: How sure the detector is.
        box: The corners, as x1, y1, x2, y2.
        labels: What a classifier said of this part of the frame, after `crop_to_boxes`.
        id: The number of the track that it belongs to, from 1, or None if it is in no track.
        keypoints: The points of a pose, each as x, y, score.
        polygons: The outlines of its mask, each a list of points x, y.
        extra: Every other field that the reply had for it, such as its crop's embedding.
    """

    label: str
    score: float
    box: Rectangle
    labels: list[Label] | None = None
    id: int | None = None
    keypoints: list[list[float]] | None = None
    polygons: list[list[list[float]]] | None = None
    extra: dict[str, Any] = field(default_factory=dict, hash=False)

    def to_dict(self) -> dict[str, Any]:
        """The box as it stands in a reply."""
        always = {"label": self.label, "score": self.score, "box": list(self.box)}
        return always | _written(self, _BOX_FIELDS) | self.extra

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Box:
        """Read `fields`, one box of a reply."""
        known, extra = _read(fields, _BOX_FIELDS)
        x1, y1, x2, y2 = extra.pop("box")
        return cls(extra.pop("label"), extra.pop("score"), (x1, y1, x2, y2), **known, extra=extra)


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """The facts of what was sent. Sizes are those of the upright frame, with square pixels.

    Attributes:
        kind: "video" or "images".
        frames: How many frames it holds, whether or not they were chosen.
        width: The first frame's width.
        height: The first frame's height.
        duration: A video's length in seconds.
        name: Its file, in a reply that `framelane predict` has made tables of.
    """

    kind: str
    frames: int
    width: int | None = None
    height: int | None = None
    duration: float | None = None
    name: str | None = None

    @classmethod
    def of(cls, results: Sequence[Result], size: tuple[int, int] | None = None) -> Source:
        """What `results` tell of their source, whose height and width are `size` if it is known."""
        kind = "video" if any(result.time is not None for result in results) else "images"
        frames = max((result.index + 1 for result in results), default=0)
        return cls(kind=kind, frames=frames, height=size and size[0], width=size and size[1])

    def to_dict(self) -> dict[str, Any]:
        """The facts as they stand in a reply."""
        facts = {name: getattr(self, name) for name in Source.__dataclass_fields__}
        return {name: fact for name, fact in facts.items() if name != "name" or fact}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Source:
        """Read `fields`, the `source` of a reply."""
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__ if name in fields})


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(display.Displayed):
    """The answer for one frame or one clip. Fields that the model does not give are None.

    Attributes:
        source: The name of the camera or file, in a stream.
        index: The frame's number in its source, from 0. For a clip, that of its first frame.
        time: Seconds since the source's first frame, or None for an image that has no time.
        at: When a live frame was captured, as UTC in ISO 8601.
        start: The time of a clip's first frame.
        end: The time of a clip's last frame.
        indices: The frames that went into a clip.
        labels: A classifier's classes, best first.
        boxes: A detector's objects, best first.
        embedding: An embedder's numbers.
        estimated: Whether the answer was filled in from nearby frames, with no run of the model.
        events: What became certain at this frame, such as a track crossing a line.
        error: Why this frame has no answer.
        extra: Every other field of the reply, such as a custom handler's or a raw model's.
        pixels: The frame as uint8 RGB, in a stream with `pixels=True`. It is never written out.
        held_events: Events that became certain at this frame, and will come on a later result once
            their objects' speeds or attributes are known. They are never written out either.
    """

    source: str | None = None
    index: int
    time: float | None = None
    at: str | None = None
    start: float | None = None
    end: float | None = None
    indices: list[int] | None = None
    labels: list[Label] | None = None
    boxes: list[Box] | None = None
    embedding: list[float] | None = None
    estimated: bool = False
    events: list[Event] = field(default_factory=list)
    error: Notice | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    pixels: NDArray[np.uint8] | None = field(default=None, compare=False, repr=False)
    held_events: Sequence[Event] = field(default=(), compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The result as it stands in a reply."""
        kept = ("time", "start", "end") if self.indices is not None else ("time",)
        fields = _written(self, _RESULT_FIELDS, kept)
        if not self.events:
            del fields["events"]
        return fields | self.extra

    def to_supervision(
        self, labels: Sequence[str] | None = None, size: tuple[int, int] | None = None
    ) -> Any:
        """The boxes as a `Detections` of the supervision library, which must be installed.

        Args:
            labels: The model's labels, as `Client.describe` lists them. Each `class_id` is then a
                place in this list. Otherwise it is a number that is made from the label.
            size: The source frame's height and width, with which `polygons` become masks. A
                result that has `pixels` needs none.
        """
        if self.error:
            raise ValueError(f"frame {self.index} has no answer: {self.error.message}")
        if self.boxes is None:
            raise ValueError("this result has no boxes; to_supervision is for a detector's results")
        if size is None and self.pixels is not None:
            size = (self.pixels.shape[0], self.pixels.shape[1])
        # A custom handler's field may have one of our names, and another meaning.
        boxes = [replace(box, extra={}).to_dict() for box in self.boxes]
        return to_detections(boxes, labels, size)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Result:
        """Read `fields`, one result of a reply or one line of `stream --out`."""
        known, extra = _read(fields, _RESULT_FIELDS)
        return cls(**known, extra=extra)

    def _html_parts(self) -> Iterator[str]:
        return display.result_html(self)


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction(display.Displayed):
    """A whole reply: the answers for one video, or for one batch of images.

    Attributes:
        model: The name of the model or workflow that answered.
        source: The facts of what was sent.
        results: One for each chosen frame or clip.
        warnings: What was odd about the input, though it could be answered.
        summary: What was found across frames, such as tracks and counts, if any was asked for.
        identity: A digest of the model that answered, which differs for other weights or another
            config. It travels in a header, and so is not in the JSON.
    """

    model: str
    source: Source
    results: list[Result]
    warnings: list[Notice] = field(default_factory=list)
    summary: dict[str, Any] | None = None
    identity: str | None = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The reply as its JSON has it."""
        return {
            "model": self.model,
            "source": self.source.to_dict(),
            "results": [result.to_dict() for result in self.results],
            "warnings": [warning.to_dict() for warning in self.warnings],
        } | ({} if self.summary is None else {"summary": self.summary})

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Prediction:
        """Read `fields`, the parsed JSON of a reply."""
        return cls(
            model=fields["model"],
            source=Source.from_dict(fields["source"]),
            results=[Result.from_dict(result) for result in fields["results"]],
            warnings=[Notice.from_dict(warning) for warning in fields["warnings"]],
            summary=fields.get("summary"),
        )

    def _html_parts(self) -> Iterator[str]:
        return display.prediction_html(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """IPython's plain text, which a notebook stores too. The repr may be megabytes."""
        printer.text(f"<Prediction {display.prediction_heading(self)}>")


def utc_stamp(moment: datetime) -> str:
    """A time as the `at` of a result or an event has it, such as 2026-05-04T07:30:00.250Z."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_json(value: Any) -> bytes:
    """Compact, valid JSON. NaN raises ValueError, and arrays and tensors become lists."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=_listed).encode()


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot go into JSON")
    return value.tolist()


Readers = Mapping[str, Callable[[Any], Any]]


def _read(fields: Mapping[str, Any], readers: Readers) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort a reply's fields into those that a record knows, and the rest.

    A raw model or a custom handler may use one of our names for something of its own, such as an
    array called `boxes`. A value that does not have our form therefore goes with the rest.
    """
    known = {}
    for name in fields.keys() & readers.keys():
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            known[name] = None if fields[name] is None else readers[name](fields[name])
    extra = {name: value for name, value in fields.items() if name not in known}
    return {name: value for name, value in known.items() if value is not None}, extra


def _written(record: object, names: Readers, kept: tuple[str, ...] = ()) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name in names:
        value = getattr(record, name)
        if isinstance(value, Notice):
            fields[name] = value.to_dict()
        elif isinstance(value, list) and value and isinstance(value[0], Label | Box):
            fields[name] = [item.to_dict() for item in value]
        elif name in kept or (value is not None and value is not False):
            fields[name] = value
    return fields


def _form(fits: Callable[[Any], object]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not fits(value):
            raise ValueError
        return value

    return read


def _list_of(read: Callable[[Any], T]) -> Callable[[Any], list[T]]:
    return lambda items: [read(item) for item in _sequence(items)]


_sequence = _form(lambda value: isinstance(value, list | tuple))
_number = _form(lambda value: isinstance(value, int | float))
_labels = _list_of(lambda item: Label(item["label"], item["score"]))

_BOX_FIELDS: Readers = {
    "labels": _labels,
    "id": _form(lambda value: isinstance(value, int)),
    "keypoints": _list_of(_sequence),
    "polygons": _list_of(_sequence),
}
_RESULT_FIELDS: Readers = {
    "source": _form(lambda value: isinstance(value, str)),
    "index": lambda value: value,
    "time": _number,
    "at": _form(lambda value: value[10] == "T" and value.endswith(("Z", "+00:00"))),
    "start": _number,
    "end": _number,
    "indices": _sequence,
    "labels": _labels,
    "boxes": _list_of(Box.from_dict),
    "embedding": lambda value: value,
    "estimated": _form(lambda value: value is True),
    "events": _form(lambda value: len(value) and all(event.keys() >= {"type"} for event in value)),
    "error": Notice.from_dict,
}
