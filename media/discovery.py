"""Finding the videos and the images among files and folders."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..wire import InputError, Notice
from ..wire.errors import Warn, brief
from . import signatures
from .datasets.sample import VIDEO_SUFFIXES
from .images.bundles import IMAGE_SUFFIXES, RAW_SUFFIXES, is_hidden, natural_key

# Sound comes in the same containers as video.
_SOUND = (".aac", ".flac", ".m4a", ".mka", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".wma")


def find_videos(paths: Sequence[Path], warn: Warn, outputs: Path | None = None) -> dict[str, Path]:
    """Each video by a name of its own, in natural order within each folder.

    A file goes by its name, and a video in a folder by its path from there, with / between the
    parts. If there are several `paths`, that path starts with the folder's own name.

    Args:
        paths: Files, which are all taken, and folders, which are searched with their subfolders.
        warn: Hears of the files that are left out, except for hidden ones.
        outputs: A folder that the caller writes JSON into, which is left out with no warning.

    Raises:
        InputError: There is no video, or two have the same name.
        OSError: One of `paths` is missing.
    """
    videos: dict[str, Path] = {}
    others = []
    written = outputs and outputs.resolve()
    for given in paths:
        given.stat()
        found = {given.name: given}
        if given.is_dir():
            found.clear()
            start = Path(os.path.abspath(given)).name if len(paths) > 1 else ""
            for path in _files_under(given, (), warn):
                if _is_video(path):
                    found[Path(start, path.relative_to(given)).as_posix()] = path
                elif not (
                    written and ".json" in path.suffixes and written in path.resolve().parents
                ):
                    others.append(str(path))
        elif not given.is_file():
            raise InputError(
                "unsupported", f"{given} is not a file; use stream for a pipe or camera"
            )
        for name, path in found.items():
            if (first := videos.setdefault(name, path)) != path and not first.samefile(path):
                message = f"{first} and {path} would both be called {name}"
                raise InputError("bad_request", f"{message}; give a folder that holds them both")
    if not videos:
        message = f"there is no video in {', '.join(map(str, paths))}"
        message += f", only {brief(others, 200)}" if others else ""
        raise InputError("no_frames", f"{message}; give videos, or a folder that holds some")
    if others:
        message = f"left out {len(others)} of {len(others) + len(videos)} files"
        warn(Notice("skipped", f"{message}, which are not videos: {brief(others, 200)}"))
    return videos


def _files_under(folder: Path, above: tuple[Path, ...], warn: Warn) -> Iterator[Path]:
    """Links are followed, unless they lead back to a folder in `above`."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda e: (natural_key(e.name), e.name))
    except OSError as error:
        warn(Notice("skipped", f"left out {folder}, which cannot be read: {error.strerror}"))
        return
    for entry in entries:
        if is_hidden(entry.name):
            continue
        if os.path.isdir(entry):
            yield from _files_under(Path(entry), (*above, real), warn)
        else:
            yield Path(entry)


def _is_video(path: Path) -> bool:
    """A video's name is enough, so that a broken one is reported and not passed over."""
    if path.name.lower().endswith(_SOUND) or (os.path.exists(path) and not path.is_file()):
        return False
    return path.name.lower().endswith(VIDEO_SUFFIXES) or _kind_of(path) == "media"


def images_in(folder: Path, warn: Warn) -> list[Path]:
    """A folder's images in natural order. `warn` hears of its other files and its subfolders."""
    return only_images(folder.iterdir(), f"the folder {folder}", warn)


def only_images(paths: Iterable[Path], place: str, warn: Warn) -> list[Path]:
    """The images among `paths`, in natural order. `place` says in messages where they are from.

    Hidden files are passed over, and `warn` hears of all else that is left out.
    """
    images, others = [], []
    for path in sorted(paths, key=lambda path: natural_key(str(path))):
        if is_hidden(path.name):
            continue
        if path.is_file() and _is_image(path):
            images.append(path)
        else:
            others.append(path.name + "/" * path.is_dir())
    if not images:
        found = f", only {brief(others, 200)}" if others else ""
        message = f"{place} holds no image that can be read{found}"
        advice = f"give {signatures.IMAGE_NAMES} files, or name each video by its own path"
        raise InputError("no_frames", f"{message}; {advice}")
    if others:
        message = f"left out {len(others)} of {len(others) + len(images)} entries in {place}"
        warn(Notice("skipped", f"{message}, which are not readable images: {brief(others, 200)}"))
    return images


def _is_image(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(IMAGE_SUFFIXES) or (
        not name.endswith(RAW_SUFFIXES) and _kind_of(path) in signatures.IMAGES
    )


def _kind_of(path: Path) -> str | None:
    with suppress(OSError):
        return signatures.kind_of_file(path)
    return None
