"""From a sample to what a training loop gets: frames, a class number and sidecars."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...wire import InputError, values
from ...wire.batch import Pixels
from ...wire.errors import brief
from ..augment import Augment, Draw, generator
from ..decoding import collect
from ..geometry import Size
from ..images.bundles import natural_key
from ..reader import Reader, Sizing
from .clips import ClipSampler
from .sample import DatasetSample

Item = dict[str, Any]

# The sidecars that are cut to a clip's frames, and the length of their last axis.
_PER_FRAME = {"tracks": 2, "boxes": 4, "visibility": None}
_OWN_KEYS = ("name", "label", "frames", "indices")
_MOST_CLASSES = 100_000


def class_number(label: str) -> int | None:
    digits = label.isascii() and label.isdigit() and len(label) < 10
    return int(label) if digits and int(label) < _MOST_CLASSES else None


def find_classes(labels: Iterable[str]) -> list[str]:
    """Names in natural order. If all are class numbers, each is at the place that it names."""
    found = set(labels)
    numbers = [number for number in map(class_number, found) if number is not None]
    if found and len(numbers) == len(found):
        return [str(number) for number in range(max(numbers) + 1)]
    classes, spellings = sorted(found, key=natural_key), dict[str, str]()
    for name in classes:
        plain = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").rstrip(".")
        if (other := spellings.setdefault(plain, name)) != name:
            message = f"the labels {other!r} and {name!r} count as two classes; spell them alike"
            warnings.warn(f"{message} if they are one", RuntimeWarning, stacklevel=4)
    return classes


def exact_frames(reader: Reader, positions: Sequence[int], size: Size | None) -> Pixels:
    """These frames, or InputError if any may be missing or wrong."""
    frames = collect(reader, positions, Sizing(size=size)).frames
    check_whole(reader)
    return frames


def check_whole(reader: Reader) -> None:
    for notice in reader.warnings:
        if notice.code == "damaged":
            raise InputError.from_notice(notice)


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemBuilder:
    """`classes` maps a name to its number, and is None for a dataset without labels."""

    sampler: ClipSampler
    size: Size | None
    classes: dict[str, int] | None
    require: tuple[str, ...] | None
    time_axis: int
    augment: Augment | None
    transform: Callable[[Pixels], Any] | None
    seed: int

    def inspect(self, sample: DatasetSample, reader: Reader) -> tuple[int, Item]:
        """The number of clips, and what they share. Raises for all that shows without decoding."""
        check_whole(reader)
        shared: Item = {"name": sample.name}
        if self.classes is not None:
            shared["label"] = self._class_of(sample.label, self.classes)
        keys = list(sample.sidecars or ()) if self.require is None else self.require
        for key in (key for key in keys if key not in _OWN_KEYS and key != "video"):
            part = sample.sidecar(key)
            if part is None:
                message = f"it lacks the required key {key}; add {key}.npy or {key}.json"
                raise InputError("bad_request", message)
            value = part.load()
            shared[key] = self._per_frame(key, value, reader) if key in _PER_FRAME else value
        return self.sampler.count(len(sample.span(reader))), shared

    def item(
        self, sample: DatasetSample, reader: Reader, shared: Item, number: int, epoch: int
    ) -> Item:
        """A clip with everything done to it but `transform`."""
        inside, key = sample.span(reader), (epoch, sample.name, number)
        chosen = self.sampler.clip(len(inside), number, generator(self.seed, ("place", *key)))
        positions = [inside[step] for step in chosen]
        frames = exact_frames(reader, positions, self.size)
        item: Item = shared | {"frames": frames, "indices": np.array(positions, np.int64)}
        for name in _PER_FRAME.keys() & item.keys():
            item[name] = item[name].take(positions, self.time_axis)
        if self.size and reader.source.height and reader.source.width:
            full = (reader.source.height, reader.source.width)
            scale = np.eye(2, 3) * [[self.size[1] / full[1]], [self.size[0] / full[0]]]
            for name, move in (("tracks", Draw.points), ("boxes", Draw.boxes)):
                if name in item:
                    item[name] = move(Draw(full, self.size, scale), item[name])
        if self.augment:
            tracks, boxes = item.get("tracks"), item.get("boxes")
            out = self.augment(frames, (self.seed, *key), tracks=tracks, boxes=boxes)
            moved = {"frames": out.frames, "tracks": out.tracks, "boxes": out.boxes}
            item |= {name: value for name, value in moved.items() if value is not None}
            if out.inside is not None and "visibility" in item:
                if item["visibility"].size != out.inside.size:
                    message = "visibility does not have one value for each point of tracks"
                    raise InputError("bad_request", f"{message}; store it as [T, N]")
                item["visibility"] *= out.inside.reshape(item["visibility"].shape)
        return item

    def finish(self, item: Item) -> Item:
        return item | {"frames": self.transform(item["frames"])} if self.transform else item

    def _class_of(self, label: str | None, classes: dict[str, int]) -> int:
        if label is None:
            message = "it has no label; add a cls file, or name the key that holds it as label_key"
            raise InputError("bad_request", message)
        number = classes.get(label, class_number(label))
        if number is None or number >= len(classes):
            hint = values.suggest(label, classes)[:200]
            raise InputError("bad_request", f"its label {brief(label)} is not in classes; {hint}")
        return number

    def _per_frame(self, key: str, value: Any, reader: Reader) -> Any:
        count, width = len(reader.timeline.indices), _PER_FRAME[key]
        try:
            array = np.asarray(value, np.float32 if width else None)
        except (TypeError, ValueError):
            array = np.array("")
        if array.dtype.kind not in "biuf":
            raise InputError("bad_request", f"{key} is not an array of numbers; store it as one")
        shape = f"{key} has the shape {list(array.shape)}"
        if width and (array.ndim < self.time_axis + 2 or array.shape[-1] != width):
            raise InputError("bad_request", f"{shape}; store [T, N, {width}]")
        if array.shape[self.time_axis :][:1] != (count,):
            message = f"{shape}, but there are {count} frames; store one row for each"
            raise InputError("bad_request", f"{message}, or set time_axis")
        return array
