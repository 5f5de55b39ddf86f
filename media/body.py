"""Random access to bytes, a path or a file object, without copying them whole."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from ..wire import InputError, Limits

Buffer = bytes | bytearray | memoryview
Readable = Buffer | str | os.PathLike[str] | IO[bytes]


class Body:
    """Bytes that several threads may read at once."""

    in_memory = True

    def __init__(self, data: Buffer) -> None:
        self._view = memoryview(data).cast("B")
        self.size = len(self._view)

    def read(self, offset: int, count: int) -> bytes:
        return bytes(self._view[offset : offset + count])

    def whole(self, limits: Limits) -> memoryview:
        if self.in_memory:
            return self._view
        limits.check_bytes("decode_bytes", self.size, "the file", "split it")
        return memoryview(self.read(0, self.size))

    def cursor(self) -> Cursor:
        return Cursor(self)


class FileBody(Body):
    """A seekable file, from its present position on."""

    in_memory = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._base = file.tell()
        file.seek(0, io.SEEK_END)
        self.size = file.tell() - self._base

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        with self._lock:
            self._file.seek(self._base + offset)
            return self._file.read(min(count, self.size - offset))


class Cursor(io.RawIOBase):
    """A file with a position of its own. It has no name for FFmpeg to guess a format from."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._position = 0

    def read(self, size: int = -1, /) -> bytes:
        if self._position < 0:
            return b""
        data = self._body.read(self._position, size if size >= 0 else self._body.size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        # A negative result is how FFmpeg learns of a bad seek. Raising would abort the demuxer.
        self._position = offset + (0, self._position, self._body.size)[whence]
        return self.tell()

    def tell(self) -> int:
        return self._position if 0 <= self._position < 2**63 else -1

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@contextmanager
def open_body(source: Readable, limits: Limits) -> Iterator[Body]:
    if isinstance(source, Buffer):
        yield Body(source)
    elif isinstance(source, str | os.PathLike):
        with open(source, "rb") as file, open_body(file, limits) as body:
            yield body
    elif not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise TypeError(f"expected bytes, a path or a binary file, not {type(source).__name__}")
    elif getattr(source, "seekable", lambda: False)():
        position = source.tell()
        try:
            yield FileBody(source)
        finally:
            if not source.closed:
                source.seek(position)
    else:
        yield Body(_drain(source, limits))


def _drain(pipe: Any, limits: Limits) -> bytearray:
    data = bytearray()
    while piece := pipe.read(2**20):
        data += piece
        limits.check_bytes("decode_bytes", len(data), "the stream", "save it and pass the path")
    return data


def empty_body() -> InputError:
    return InputError("bad_request", "the body is empty; send a video or images")
