"""The content encodings gzip and deflate."""

from __future__ import annotations

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Callable

from ...web.answers import Answer
from ...wire import InputError
from ...wire.errors import brief

# The window size by which zlib knows each format.
_FORMATS = {"gzip": 31, "deflate": 15}
_PIECE_BYTES = 2**18


def encoding_of(header: str) -> str | None:
    """The format that a Content-Encoding names, or None if the body is not packed."""
    encoding = header.strip().lower()
    if encoding not in ("", "identity", *_FORMATS):
        message = f"Content-Encoding is {brief(header)}; send gzip, deflate or neither"
        raise InputError("unsupported", message)
    return encoding if encoding in _FORMATS else None


async def inflated(
    pieces: AsyncIterator[bytes], encoding: str, check_size: Callable[[int], None]
) -> AsyncIterator[bytes]:
    """A body, unpacked in small pieces so that each counts towards the limits before the next."""
    stream, packed_bytes = zlib.decompressobj(_FORMATS[encoding]), 0
    try:
        async for packed in pieces:
            packed_bytes += len(packed)
            check_size(packed_bytes)
            piece = stream.decompress(packed, _PIECE_BYTES)
            while piece:
                yield piece
                await asyncio.sleep(0)  # a few bytes may unpack to very many
                piece = stream.decompress(stream.unconsumed_tail, _PIECE_BYTES)
            if stream.unused_data:
                raise zlib.error("more follows its end")
        if not stream.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        message = f"the body is not {encoding}, as Content-Encoding says ({error})"
        advice = "pack it again, or leave that header out"
        raise InputError("bad_request", f"{message}; {advice}") from None


def compress(answer: Answer, accepted: str) -> None:
    """Pack a whole answer, if the Accept-Encoding in `accepted` allows that."""
    for encoding, window in _FORMATS.items():
        if re.search(rf"(^|,)\s*{encoding}\s*(,|$|;\s*q=(1|0\.0*[1-9]))", accepted, re.IGNORECASE):
            answer.body = zlib.compress(answer.body, 1, window)
            answer.headers["content-encoding"] = encoding
            return
