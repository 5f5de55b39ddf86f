"""The two dataset classes: clips by number, and clips as a stream."""

from __future__ import annotations

import importlib
import sys
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, Unpack

from ...wire import InputError, Options
from ...wire.batch import Pixels
from ...wire.errors import brief
from ..augment import generator
from .catalogue import Place
from .items import Clips, DatasetSettings, Item, exact_frames
from .recent import RecentVideos
from .sample import DatasetSample


class ClipDataset(Clips):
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
                count, _ = self._inspect(sample, sample.open())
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
        sample, number = self._samples[place], index - self._starts[place]
        item: Item = {}
        with self._skipping(sample), self._recent.open(sample) as reader:
            _, shared = self._inspect(sample, reader)
            item = self._item(sample, reader, shared, number, self._channel.epoch())
        return item and self._transformed(item)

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
            pixels: Pixels = exact_frames(reader, positions, self._size)[0]
        return pixels

    @cached_property
    def _by_name(self) -> dict[str, DatasetSample]:
        return {sample.name: sample for sample in self._samples}


class ClipStream(Clips):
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
        epoch = self._channel.epoch()
        shares = [self._rank or _distributed_rank() or (0, 1), _worker()]
        seed = int(generator(self._seed, ("order", epoch)).integers(2**62))
        any_given = False
        for sample in self._catalogue.samples(shares, seed if self._shuffle else None):
            for item in self._items(sample, epoch):
                any_given = True
                yield self._transformed(item)
        if not any_given and all(count == 1 for _, count in shares):
            raise self._nothing_usable()

    def _items(self, sample: DatasetSample, epoch: int) -> Iterator[Item]:
        with self._skipping(sample):
            reader = sample.open()
            count, shared = self._inspect(sample, reader)
            for number in range(count):
                yield self._item(sample, reader, shared, number, epoch)


def _distributed_rank() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _worker() -> tuple[int, int]:
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)
