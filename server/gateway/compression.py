"""The content encodings gzip and deflate."""

from __future__ import annotations

import re
import zlib

from ...web.answers import Answer
from ...wire import InputError
from ...wire.errors import brief

# The window size by which zlib knows each format.
_FORMATS = {"gzip": 31, "deflate": 15}
_PIECE_BYTES = 2**18


class Inflater:
    """Unpacks a body in small pieces, so that each counts towards the limits before the next.

    Attributes:
        fed: How many packed bytes it has been given.
        needs_input: Whether it has unpacked all of them.
    """

    def __init__(self, encoding: str) -> None:
        self._encoding, self._stream = encoding, zlib.decompressobj(_FORMATS[encoding])
        self._pending, self._has_more = b"", True
        self.fed, self.needs_input = 0, True

    @classmethod
    def of(cls, header: str) -> Inflater | None:
        """The one for this Content-Encoding, or None if the body is not packed."""
        encoding = header.strip().lower()
        if encoding not in ("", "identity", *_FORMATS):
            message = f"Content-Encoding is {brief(header)}; send gzip, deflate or neither"
            raise InputError("unsupported", message)
        return cls(encoding) if encoding in _FORMATS else None

    def feed(self, piece: bytes, has_more: bool) -> None:
        self._pending, self._has_more = piece, has_more
        self.fed += len(piece)

    def take(self) -> tuple[bytes, bool]:
        """The next unpacked piece, and whether more may come."""
        stream = self._stream
        try:
            piece = stream.decompress(self._pending, _PIECE_BYTES)
        except zlib.error as error:
            raise self._malformed(str(error)) from None
        self._pending = stream.unconsumed_tail
        self.needs_input = stream.eof or len(piece) < _PIECE_BYTES
        is_last = self.needs_input and not self._has_more
        if stream.unused_data or (is_last and not stream.eof):
            raise self._malformed("more follows its end" if stream.eof else "it is cut short")
        return piece, not is_last

    def _malformed(self, cause: str) -> InputError:
        message = f"the body is not {self._encoding}, as Content-Encoding says ({cause})"
        return InputError("bad_request", f"{message}; pack it again, or leave that header out")


def compress(answer: Answer, accepted: str) -> None:
    """Pack a whole answer, if the Accept-Encoding in `accepted` allows that."""
    for encoding, window in _FORMATS.items():
        if re.search(rf"(^|,)\s*{encoding}\s*(,|$|;\s*q=(1|0\.0*[1-9]))", accepted, re.IGNORECASE):
            answer.body = zlib.compress(answer.body, 1, window)
            answer.headers["content-encoding"] = encoding
            return
