"""Telling what each source of a stream is, and giving it a name and a reader."""

from __future__ import annotations

import errno
import glob
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeAlias, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
from PIL.Image import Image

from ...media.discovery import images_in, only_images
from ...media.sampling import check_incremental
from ...media.threads import default_threads
from ...wire import InputError, Notice, Options
from ...wire.batch import Pixels
from ..flow.lane import FoundSource, Lane
from ..http.addresses import escape_login, lacks_scheme, redact_typed, source_name
from ..http.bodies import PathLike
from .cameras import read_pipe, read_url, read_webcam
from .recorded import read_arrays, read_file, read_images

Streamable: TypeAlias = int | PathLike | IO[bytes] | Image | Iterable[Pixels | Image]
Sources: TypeAlias = Streamable | Iterable[Streamable] | Mapping[str, Streamable]

_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "udp", "tcp")


def find_sources(sources: Sources, options: Options) -> dict[str, FoundSource]:
    """Each source, by a name that is its own and holds no password."""
    named = sources.items() if isinstance(sources, Mapping) else [(None, s) for s in _each(sources)]
    if not named:
        raise InputError("bad_request", "there is no source; give a camera, a file or a folder")
    # The encoders, and often the server, need cores too.
    threads = max(1, default_threads() // (2 * len(named)))
    found: dict[str, FoundSource] = {}
    for given, source in named:
        name, one = _find(source, options, threads)
        base = name = name if given is None else str(given)
        copies = 1
        while name in found:
            copies += 1
            name = f"{base}#{copies}"
        found[name] = one
    return found


def _each(sources: Any) -> list[Any]:
    if not isinstance(sources, Iterable) or isinstance(sources, str | bytes | np.ndarray):
        return [sources]
    if hasattr(sources, "read"):
        return [sources]
    rest = iter(sources)
    first = list(islice(rest, 1))
    if first and (isinstance(first[0], bytes | Image) or getattr(first[0], "ndim", 4) < 4):
        return [chain(first, rest)]
    return [*first, *rest]


def _find(source: Any, options: Options, threads: int) -> tuple[str, FoundSource]:
    def incremental(name: str, read: Callable[[Lane], None]) -> tuple[str, FoundSource]:
        check_incremental(options, name)
        return name, FoundSource(read)

    if isinstance(source, Image):
        source = [source]
    if isinstance(source, int):
        return incremental(str(source), partial(read_webcam, source))
    if hasattr(source, "read") and hasattr(source, "seekable"):
        return "pipe", _pipe(getattr(source, "buffer", source), threads)
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, bytes) or not isinstance(source, Iterable):
            expected = "a webcam's number, an address, a path, a binary file, arrays or PIL images"
            raise TypeError(f"expected {expected}, not {type(source).__name__}")
        frames = [source] if getattr(source, "ndim", 4) == 3 else source
        return incremental("frames", partial(read_arrays, frames))

    text = os.fsdecode(source)
    if text == "-":
        # Unbuffered: a thread that waits on the buffered one would hold its lock at exit.
        raw = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
        return "stdin", _pipe(raw, threads)
    scheme, is_url, rest = text.partition("://")
    # SRT works only where PyAV was built against an FFmpeg that has it, so it is not suggested.
    if is_url and scheme.lower() in (*_SCHEMES, "srt"):
        try:
            url = escape_login(f"{scheme.lower()}://{rest}")
        except ValueError as error:
            raise InputError("bad_request", str(error)) from None
        return incremental(source_name(url), partial(read_url, url))
    if is_url and scheme != "file":
        message = f"{redact_typed(text)} is no address that can be read; use {', '.join(_SCHEMES)}"
        raise InputError("unsupported", message)
    path = Path(url2pathname(urlsplit(text).path) if is_url else text)
    if path.is_char_device():
        return incremental(text, partial(read_webcam, text))
    if path.is_fifo():
        return text, FoundSource(partial(_read_fifo, path, threads), path)
    left_out: list[Notice] = []
    if path.is_dir():
        images = images_in(path, left_out.append)
        return text, FoundSource(partial(read_images, images, left_out), recorded=images)
    if path.exists():
        return text, FoundSource(partial(read_file, path, threads), path, [path])
    if text.isdecimal():
        return incremental(text, partial(read_webcam, int(text)))
    if any(sign in text for sign in "*?[") and not _is_address(text):
        matches = map(Path, glob.iglob(os.path.expanduser(text), recursive=True))
        files = (match for match in matches if not match.is_dir())
        images = only_images(files, f"the pattern {text}", left_out.append)
        return text, FoundSource(partial(read_images, images, left_out), recorded=images)
    # An address that lacks its scheme ends up here, with its password.
    shown = redact_typed(text) if lacks_scheme(text) else text
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), shown)


def _pipe(pipe: IO[bytes], threads: int) -> FoundSource:
    descriptor = None
    with suppress(AttributeError, OSError, ValueError):  # a file in memory has none
        descriptor = pipe.fileno()
    return FoundSource(partial(read_pipe, pipe, threads), descriptor)


def _is_address(text: str) -> bool:
    """Whether it is an address with no scheme, whose ? or * must not make it a pattern."""
    return lacks_scheme(text) and not any(glob.iglob(text, recursive=True))


def _read_fifo(path: Path, threads: int, lane: Lane) -> None:
    with path.open("rb", buffering=0) as pipe:
        read_pipe(cast(IO[bytes], pipe), threads, lane)
