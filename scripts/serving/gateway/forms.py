"""Mending the two kinds of form body that TorchServe would misread."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Collection
from email.message import Message

URL_ENCODED = "application/x-www-form-urlencoded"
_FORM = re.compile(rb"[\w.%+\[\]~-]+=[^\x00-\x08]*")
_NAME = re.compile(rb'(?im)^content-disposition:.*?;\s*name=(?:"([^"\r\n]*)|([^";\s]+))')
_LONGEST_HEAD = 2**14


def is_real_form(start: bytes) -> bool:
    """Whether a body starts as name=value. `curl --data-binary` calls any file a form."""
    return bool(_FORM.fullmatch(start[:512]))


def boundary_of(content_type: str) -> bytes | None:
    header = Message()
    header["content-type"] = content_type
    boundary = header.get_boundary()
    return boundary.encode("latin-1") if boundary else None


class PartNamer:
    """Gives each part of a multipart body a name of its own, while the body streams through.

    A worker gets only the last of the parts that share a name. So a repeated name gets its
    part's number, as in "frame~2". Every other byte is passed on as it came.

    Args:
        boundary: The body's boundary.
        repeatable: Names to leave alone, because they hold options and not frames.
    """

    def __init__(self, boundary: bytes, repeatable: Collection[str]) -> None:
        self._mark = b"\n--" + boundary
        self._repeatable = repeatable
        self._seen: set[bytes] = set()
        self._held = b""
        self._is_first = True

    def feed(self, piece: bytes) -> bytes:
        """What can be passed on now. The last bytes may be held until the next call."""
        # The first boundary needs no line break before it, so one is lent and then taken back.
        skip, self._is_first = int(self._is_first), False
        data = b"\n" * skip + self._held + piece
        ready: list[bytes | memoryview] = []
        view, done, searched = memoryview(data), 0, 0
        while (found := data.find(self._mark, searched)) >= 0:
            searched = found + len(self._mark)
            end = data.find(b"\r\n\r\n", searched, searched + _LONGEST_HEAD)
            if end >= 0:
                ready += [view[done:searched], _NAME.sub(self._rename, data[searched:end], 1)]
                done = searched = end
            elif len(data) < searched + _LONGEST_HEAD:
                break  # the rest of this part's headers is still to come
        keep = found if found >= 0 else max(done, len(data) - len(self._mark))
        if skip and keep == 0:
            self._held, self._is_first = data[1:], True
            return b""
        self._held = data[keep:]
        return b"".join([*ready, view[done:keep]])[skip:]

    def whole(self, body: bytes) -> bytes:
        return self.feed(body) + self._held

    async def pieces(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for piece in body:
            if ready := self.feed(piece):
                yield ready
        if self._held:
            yield self._held

    def _rename(self, match: re.Match[bytes]) -> bytes:
        name, suffix = match[1] or match[2] or b"", b""
        if name.decode("latin-1") not in self._repeatable:
            number = len(self._seen)
            while name + suffix in self._seen:
                number += 1
                suffix = b"~%d" % number
            self._seen.add(name + suffix)
        return match[0] + suffix
