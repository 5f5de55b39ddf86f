"""From a sample to what a training loop gets: frames, a class number and sidecars."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from ...wire import InputError, values
from ...wire.batch import Pixels
from ...wire.errors import brief
from ...wire.fields import Checks, check_names, check_options, checks_of
from ..augment import Augment, Draw, generator
from ..decoding import collect
from ..geometry import Size
from ..images.bundles import natural_key
from ..reader import Reader, Sizing
from .catalogue import Catalogue, Place
from .clips import ClipSampler
from .sample import SIDECAR_SUFFIXES, DatasetSample
from .worker_channel import WorkerChannel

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


class DatasetSettings(TypedDict, total=False):
    """What both readers take. docs/datasets.md explains each."""

    frames: int | None
    step: int | None
    stride: int | None
    placement: str
    size: Size | None
    root: Place | None
    classes: Sequence[str] | None
    label_key: str | None
    require: Sequence[str] | None
    time_axis: int
    augment: Augment | None
    transform: Callable[[Pixels], Any] | None
    strict: bool
    seed: int


def _sidecar_keys(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    return [name.rpartition(".")[0] if name.endswith(SIDECAR_SUFFIXES) else name for name in names]


def _class_names(given: Any) -> list[str]:
    # The order gives the numbers, and a set has none. A dict may state other numbers.
    is_misnumbered = isinstance(given, Mapping) and list(given.values()) != list(range(len(given)))
    if is_misnumbered or isinstance(given, str | set | frozenset):
        raise ValueError("a list of the names, in the order of their numbers")
    return [str(name) for name in given]


_CHECKS: Checks = {
    **dict.fromkeys(("frames", "step", "stride"), values.whole(1)),
    "placement": values.one_of("even", "random"),
    "size": checks_of(Augment)["size"],
    "classes": _class_names,
    "require": _sidecar_keys,
    "time_axis": values.whole(0, 1),
}


class Clips:
    """What both readers share: their settings, and the way from a sample to its items."""

    def __init__(self, source: Place | Sequence[Place], settings: DatasetSettings) -> None:
        check_names(settings, DatasetSettings.__annotations__, "setting")
        get = check_options({name: settings.get(name) for name in _CHECKS}, _CHECKS).get
        if get("stride") and not get("frames"):
            raise InputError("bad_option", "stride needs a clip length; give frames too")
        placement = get("placement", "even")
        self._sampler = ClipSampler(get("frames"), get("step"), get("stride"), placement)
        self._size, self._require = get("size"), get("require")
        self._time_axis, self._seed = get("time_axis", 0), settings.get("seed", 0)
        self._augment, self._transform = settings.get("augment"), settings.get("transform")
        self._strict, self._channel = settings.get("strict"), WorkerChannel()
        label_key, given = settings.get("label_key", "label"), get("classes")
        self._catalogue = Catalogue(source, settings.get("root"), label_key)
        if given is None and label_key:
            given = find_classes(s.label for s in self._catalogue.samples() if s.label)
        self.classes: list[str] = given or []
        self._numbers = {name: n for n, name in enumerate(self.classes)} if label_key else None

    @property
    def skipped(self) -> dict[str, str]:
        """The cause for each sample that was left out so far, here or in a worker."""
        return self._channel.skipped()

    def set_epoch(self, epoch: int) -> None:
        """Number the next pass as `epoch`, for new placements, augmentations and shuffling."""
        self._channel.set_epoch(epoch)

    @contextmanager
    def _skipping(self, sample: DatasetSample) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self._strict:
                raise InputError(error.code, f"{sample.name}: {error.message}") from None
            self._channel.skip(sample.name, error.message)

    def _nothing_usable(self) -> InputError:
        causes = [f"{name}: {cause}" for name, cause in self.skipped.items()] or ["it is empty"]
        message = f"no sample of {self._catalogue.title} can be used; {causes[0]}"
        return InputError("no_frames", message)

    def _inspect(self, sample: DatasetSample, reader: Reader) -> tuple[int, Item]:
        """The number of clips, and what they share. Raises for all that shows without decoding."""
        check_whole(reader)
        shared: Item = {"name": sample.name}
        if self._numbers is not None:
            shared["label"] = self._class_of(sample.label, self._numbers)
        keys = list(sample.sidecars or ()) if self._require is None else self._require
        for key in (key for key in keys if key not in _OWN_KEYS and key != "video"):
            part = sample.sidecar(key)
            if part is None:
                message = f"it lacks the required key {key}; add {key}.npy or {key}.json"
                raise InputError("bad_request", message)
            value = part.load()
            shared[key] = self._per_frame(key, value, reader) if key in _PER_FRAME else value
        return self._sampler.count(len(sample.span(reader))), shared

    def _item(
        self, sample: DatasetSample, reader: Reader, shared: Item, number: int, epoch: int
    ) -> Item:
        """A clip with everything done to it but `transform`."""
        inside, key = sample.span(reader), (epoch, sample.name, number)
        chosen = self._sampler.clip(len(inside), number, generator(self._seed, ("place", *key)))
        positions = [inside[step] for step in chosen]
        frames = exact_frames(reader, positions, self._size)
        item: Item = shared | {"frames": frames, "indices": np.array(positions, np.int64)}
        for name in _PER_FRAME.keys() & item.keys():
            item[name] = item[name].take(positions, self._time_axis)
        if self._size and reader.source.height and reader.source.width:
            full = (reader.source.height, reader.source.width)
            scale = np.eye(2, 3) * [[self._size[1] / full[1]], [self._size[0] / full[0]]]
            for name, move in (("tracks", Draw.points), ("boxes", Draw.boxes)):
                if name in item:
                    item[name] = move(Draw(full, self._size, scale), item[name])
        if self._augment:
            tracks, boxes = item.get("tracks"), item.get("boxes")
            out = self._augment(frames, (self._seed, *key), tracks=tracks, boxes=boxes)
            moved = {"frames": out.frames, "tracks": out.tracks, "boxes": out.boxes}
            item |= {name: value for name, value in moved.items() if value is not None}
            if out.inside is not None and "visibility" in item:
                if item["visibility"].size != out.inside.size:
                    message = "visibility does not have one value for each point of tracks"
                    raise InputError("bad_request", f"{message}; store it as [T, N]")
                item["visibility"] *= out.inside.reshape(item["visibility"].shape)
        return item

    def _transformed(self, item: Item) -> Item:
        return item | {"frames": self._transform(item["frames"])} if self._transform else item

    def _class_of(self, label: str | None, classes: dict[str, int]) -> int:
        if label is None:
            message = "it has no label; add a cls file, or name the key that holds it as label_key"
            raise InputError("bad_request", message)
        number = classes.get(label, class_number(label))
        if number is None or number >= len(self.classes):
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
        if width and (array.ndim < self._time_axis + 2 or array.shape[-1] != width):
            raise InputError("bad_request", f"{shape}; store [T, N, {width}]")
        if array.shape[self._time_axis :][:1] != (count,):
            message = f"{shape}, but there are {count} frames; store one row for each"
            raise InputError("bad_request", f"{message}, or set time_axis")
        return array
