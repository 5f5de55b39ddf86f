"""The two dataset classes: clips by number, and clips as a stream."""

from __future__ import annotations

import importlib
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

from ...wire import InputError, Options
from ...wire.batch import Pixels
from ...wire.errors import brief
from ...wire.fields import check_names
from ..augment import Augment, generator
from ..geometry import Size
from .catalogue import Catalogue, Place
from .clips import ClipSampler
from .items import Item, ItemBuilder, exact_frames, find_classes
from .recent import RecentVideos
from .sample import SIDECAR_SUFFIXES, DatasetSample
from .worker_channel import WorkerChannel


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


class _Clips:
    def __init__(self, source: Place | Sequence[Place], settings: DatasetSettings) -> None:
        check_names(settings, DatasetSettings.__annotations__, "setting")
        get: Callable[..., Any] = settings.get
        sampler = ClipSampler(get("frames"), get("step"), get("stride"), get("placement", "even"))
        label_key, given, require = get("label_key", "label"), get("classes"), get("require")
        if get("time_axis", 0) not in (0, 1):
            message = f"time_axis is {brief(get('time_axis'))}, but must be 0 or 1"
            raise InputError("bad_option", message)
        self._strict = get("strict", False)
        self._catalogue = Catalogue(source, get("root"), label_key)
        self._channel = WorkerChannel()
        if given is None and label_key:
            given = find_classes(s.label for s in self._catalogue.samples() if s.label)
        self.classes = [str(name) for name in given or ()]
        if require is not None:
            require = [require] if isinstance(require, str) else require
            require = [k.rpartition(".")[0] if k.endswith(SIDECAR_SUFFIXES) else k for k in require]
        self._builder = ItemBuilder(
            sampler=sampler,
            size=Augment(size=get("size")).size,
            classes={name: n for n, name in enumerate(self.classes)} if label_key else None,
            require=None if require is None else tuple(require),
            time_axis=get("time_axis", 0),
            augment=get("augment"),
            transform=get("transform"),
            seed=get("seed", 0),
        )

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


class ClipDataset(_Clips):
    """A dataset of labelled clips that are asked for by number, as with a torch `Dataset`.

    Each sample is opened once here, to count its clips and to leave out what is invalid.

    Args:
        source: A folder, a list file, or tar shards.
        settings: How clips are cut, labelled and changed. docs/datasets.md lists them.
    """

    def __init__(
        self, source: Place | Sequence[Place], **settings: Unpack[DatasetSettings]
    ) -> None:
        super().__init__(source, settings)
        self._samples: list[DatasetSample] = []
        self._starts = [0]
        self._recent = RecentVideos()
        for sample in self._catalogue.samples():
            with self._skipping(sample):
                count, _ = self._builder.inspect(sample, sample.open())
                self._samples.append(sample.without_data())
                self._starts.append(self._starts[-1] + count)
        if not self._samples:
            raise self._nothing_usable()

    @property
    def names(self) -> list[str]:
        """The samples that are in use."""
        return [sample.name for sample in self._samples]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Item:
        """A clip, or {} for one whose damage shows only as it is decoded."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no clip {index} among {len(self)}")
        index = int(index) % len(self)
        place = bisect_right(self._starts, index) - 1
        sample, number, builder = self._samples[place], index - self._starts[place], self._builder
        item: Item = {}
        with self._skipping(sample), self._recent.open(sample) as reader:
            _, shared = builder.inspect(sample, reader)
            item = builder.item(sample, reader, shared, number, self._channel.epoch())
        return item and builder.finish(item)

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        # A DataLoader's batch gets shorter: a stand-in for a damaged clip would come twice.
        return [item for index in indices if (item := self[index])] or [{}]

    def frame(self, sample: str | int, index: int) -> Pixels:
        """Exactly frame `index` of a `sample`, given by name or by its place in `names`."""
        if isinstance(sample, str) and sample not in self._by_name:
            cause = self.skipped.get(sample, "there is no such sample; see names")
            raise InputError("bad_option", f"{sample}: {cause}")
        found = self._by_name[sample] if isinstance(sample, str) else self._samples[sample]
        with self._recent.open(found) as reader:
            positions = reader.choose(Options.parse({"indices": [index]}))
            pixels: Pixels = exact_frames(reader, positions, self._builder.size)[0]
        return pixels

    @cached_property
    def _by_name(self) -> dict[str, DatasetSample]:
        return {sample.name: sample for sample in self._samples}


class ClipStream(_Clips):
    """A dataset of labelled clips that is read in one pass, as a torch `IterableDataset` is.

    Distributed ranks and DataLoader workers each get samples of their own.

    Args:
        source: A folder, a list file, or tar shards.
        shuffle: Whether to give the samples in a new order for each epoch.
        rank: This rank, and the number of ranks. If None, they come from torch.distributed.
        settings: How clips are cut, labelled and changed. docs/datasets.md lists them.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A DataLoader asks isinstance, but this module must load without torch.
        with suppress(ImportError):
            importlib.import_module("torch.utils.data").IterableDataset.register(cls)
        return super().__new__(cls)

    def __init__(
        self,
        source: Place | Sequence[Place],
        *,
        shuffle: bool = False,
        rank: tuple[int, int] | None = None,
        **settings: Unpack[DatasetSettings],
    ) -> None:
        if rank is not None and not (isinstance(rank, Sequence) and 0 <= rank[0] < rank[-1]):
            message = f"rank is {brief(rank)}, but must be (this rank, the number of ranks)"
            raise InputError("bad_option", message)
        super().__init__(source, settings)
        self._shuffle, self._rank = shuffle, rank

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return self.__dict__ | {"_rank": self._rank or _distributed_rank()}

    def __iter__(self) -> Iterator[Item]:
        epoch, builder = self._channel.epoch(), self._builder
        shares = [self._rank or _distributed_rank() or (0, 1), _worker()]
        seed = int(generator(builder.seed, ("order", epoch)).integers(2**62))
        any_given = False
        for sample in self._catalogue.samples(shares, seed if self._shuffle else None):
            for item in self._items(sample, epoch):
                any_given = True
                yield builder.finish(item)
        if not any_given and all(count == 1 for _, count in shares):
            raise self._nothing_usable()

    def _items(self, sample: DatasetSample, epoch: int) -> Iterator[Item]:
        with self._skipping(sample):
            reader = sample.open()
            count, shared = self._builder.inspect(sample, reader)
            for number in range(count):
                yield self._builder.item(sample, reader, shared, number, epoch)


def _distributed_rank() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _worker() -> tuple[int, int]:
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)
