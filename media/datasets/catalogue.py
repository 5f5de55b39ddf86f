"""Telling what kind of dataset a path is, and listing its samples."""

from __future__ import annotations

import glob
import os
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from ...wire import InputError
from ..images.bundles import natural_key
from .lists import ListFile
from .sample import DatasetSample, entries, is_image, is_video, sample_at
from .shards import SHARD_SUFFIXES, read_shard

Place = str | os.PathLike[str]
# Which of how many readers this is, at each level: ranks, then a rank's workers.
Shares = Sequence[tuple[int, int]]

_SHUFFLED_SAMPLES = 1000
_SHUFFLED_BYTES = 256 * 2**20


class Catalogue:
    """The samples of a dataset. Shards are walked anew each time, so nothing of them is kept."""

    def __init__(
        self, source: Place | Sequence[Place], root: Place | None, label_key: str | None
    ) -> None:
        self._label_key = label_key
        self._listed: list[DatasetSample] = []
        given = [source] if isinstance(source, str | os.PathLike) else source
        paths = list(dict.fromkeys(path for place in given for path in _expand(os.fspath(place))))
        self.title = ", ".join(map(str, given[:3]))
        if len(paths) == 1 and paths[0].is_dir():
            self._listed = _read_folder(paths[0])
            paths = [] if self._listed else list(filter(_is_shard, entries(paths[0])))
        elif len(paths) == 1 and not _is_shard(paths[0]):
            start = Path(root).absolute() if root else None
            self._listed = ListFile(paths.pop(), start, label_key).samples()
        elif other := next((path for path in paths if not _is_shard(path)), None):
            message = f"{other} is not a tar shard; give one folder, one list file, or shards"
            raise InputError("unsupported", message)
        if not paths and not self._listed:
            raise InputError(
                "no_frames",
                f"{self.title} holds no samples; give a folder of label/sequence/frame.jpg or "
                "label/video.mp4, a list of paths and labels, or tar shards",
            )
        base = os.path.commonpath([path.parent for path in paths]) if paths else ""
        self._shards = [(path, path.relative_to(base).as_posix()) for path in paths]

    def samples(self, shares: Shares = (), shuffle: int | None = None) -> Iterator[DatasetSample]:
        """One reader's samples. Readers that have the same `shuffle` seed get none in common."""
        shards, listed, chance = list(self._shards), self._listed, random.Random(shuffle)
        if shuffle is not None:
            chance.shuffle(shards)
            listed = chance.sample(listed, len(listed))
        # Whole shards are dealt where they come out even, so that no one reads another's headers.
        shares = list(shares)
        while shards and shares and len(shards) % shares[0][1] == 0:
            which, count = shares.pop(0)
            shards = shards[which::count]
        walked = (read_shard(path, name, self._label_key) for path, name in shards)
        samples: Iterator[DatasetSample] = chain(listed, chain.from_iterable(walked))
        for which, count in shares:
            samples = islice(samples, which, None, count)
        return _mixed(samples, chance) if shards and shuffle is not None else samples


def _mixed(samples: Iterable[DatasetSample], chance: random.Random) -> Iterator[DatasetSample]:
    def weight(sample: DatasetSample) -> int:
        return sum(len(part.data or b"") for part in sample.parts())

    pool, held = [], 0
    for sample in samples:
        pool.append(sample)
        held += weight(sample)
        while len(pool) > _SHUFFLED_SAMPLES or held > _SHUFFLED_BYTES:
            taken = pool.pop(chance.randrange(len(pool)))
            held -= weight(taken)
            yield taken
    yield from chance.sample(pool, len(pool))


def _expand(pattern: str) -> list[Path]:
    """The paths for a name, for a glob, or for braces such as {000..009} and {a,b}."""
    if os.path.exists(whole := os.path.expanduser(pattern)):
        return [Path(os.path.abspath(whole))]
    if braces := re.search(r"\{([0-9]+)\.\.([0-9]+)\}|\{([^{}]*,[^{}]*)\}", pattern):
        first, last, words = braces.groups()
        numbers = range(int(first), int(last) + 1) if first else ()
        choices = words.split(",") if words else (str(n).zfill(len(first)) for n in numbers)
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [path for choice in choices for path in _expand(before + choice + after)]
    if found := sorted(glob.glob(whole, recursive=True), key=natural_key):
        return [Path(os.path.abspath(path)) for path in found]
    advice = "download it first" if re.match(r"\w+://|pipe:", pattern) else "check the path"
    raise InputError("bad_request", f"{pattern} does not exist here; {advice}")


def _is_shard(path: Path) -> bool:
    if path.is_dir():
        return False
    if path.name.lower().endswith(SHARD_SUFFIXES):
        return True
    with path.open("rb") as file:
        return file.read(263)[257:] in (b"ustar\0", b"ustar ")


def _read_folder(root: Path) -> list[DatasetSample]:
    inside = [path for label in entries(root) if label.is_dir() for path in entries(label)]
    clips = [path for path in inside if is_video(path.name) or path.is_dir()]
    # Beside clips an image is a stray, but label/image.jpg alone is a dataset of single frames.
    if not clips and not any(path.name.lower().endswith(SHARD_SUFFIXES) for path in entries(root)):
        clips = [path for path in inside if is_image(path.name)]
    return [sample_at(path, f"{path.parent.name}/{path.name}", path.parent.name) for path in clips]
