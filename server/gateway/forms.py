"""Form bodies: finding their parts, and mending the two kinds that TorchServe would misread."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from email.message import Message

from ...wire import InputError
from .calls import MULTIPART, Body, Call
from .queries import OPTION_NAMES

URL_ENCODED = "application/x-www-form-urlencoded"
# `curl --data-binary` calls any file a form, but a real one starts as name=value.
_FORM = re.compile(rb"[\w.%+\[\]~-]+=[^\x00-\x08]*")
_NAME = re.compile(rb'(?im)^content-disposition:.*?;\s*name=(?:"([^"\r\n]*)|([^";\s]+))')
_FILE_NAME = re.compile(rb"(?im)^content-disposition:.*?;\s*filename\*?=")
_LONGEST_HEAD = 2**14


def mend_form(call: Call) -> None:
    """Mend a body that an engine would misread."""
    if media_type(call.headers) == URL_ENCODED and not _FORM.fullmatch(call.body[:512]):
        call.headers["content-type"] = "application/octet-stream"
    # A stock model looks its parts up by name, so those keep their names.
    if call.target and not call.target.build.is_stock and (boundary := boundary_of(call.headers)):
        call.body = with_unique_names(call.body, boundary, ("options", *OPTION_NAMES))


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def boundary_of(headers: Mapping[str, str]) -> bytes | None:
    """None if the body is not multipart."""
    if media_type(headers) != MULTIPART:
        return None
    header = Message()
    header["content-type"] = headers["content-type"]
    boundary = header.get_boundary()
    return boundary.encode("latin-1") if boundary else None


def find_parts(body: Body, boundary: bytes) -> Iterator[tuple[slice, slice]]:
    """Where each part of a multipart body has its headers, and where its content."""
    mark = b"\n--" + boundary
    # The first boundary needs no line break before it.
    found = -1 if body.startswith(mark[1:]) else body.find(mark)
    if found < 0 and not body.startswith(mark[1:]):
        return
    while (found := body.find(mark, start := found + len(mark))) >= 0:
        blank = body.find(b"\r\n\r\n", start, min(found, start + _LONGEST_HEAD))
        if blank >= 0:
            yield slice(start, blank), slice(blank + 4, found - body.endswith(b"\r", 0, found))


def read_form(call: Call) -> list[tuple[str, memoryview, bool]]:
    """Each part of a multipart body: its name, its content, and whether it was sent as a file."""
    body, boundary, parts = call.body, boundary_of(call.headers) or b"", []
    for head, content in find_parts(body, boundary):
        if match := _NAME.search(body, head.start, head.stop):
            name = (match[1] or match[2] or b"").decode(errors="replace")
            is_file = bool(_FILE_NAME.search(body, head.start, head.stop))
            parts.append((name, memoryview(body)[content], is_file))
    mark = b"--" + boundary
    marks = body.count(b"\n" + mark) + body.startswith(mark)
    if not boundary or marks != len(parts) + 1 or body.rfind(mark + b"--") < 0:
        advice = "give each part a name, and end with the boundary that Content-Type names"
        raise InputError("bad_request", f"the multipart body is malformed; {advice}")
    return parts


def spliced(body: Body, changes: Iterable[tuple[slice, bytes]]) -> Body:
    """`body` with each span replaced. The spans are in order."""
    view, done = memoryview(body), 0
    pieces: list[bytes | memoryview] = []
    for span, new in changes:
        pieces += [view[done : span.start], new]
        done = span.stop
    return b"".join([*pieces, view[done:]]) if pieces else body


def with_unique_names(body: Body, boundary: bytes, repeatable: Collection[str]) -> Body:
    """A multipart body in which each part has a name of its own.

    A worker gets only the last of the parts that share a name. So a repeated name gets its
    part's number, as in "frame~2". Those in `repeatable` hold options, and are left alone.
    """
    seen: set[bytes] = set()
    changes = []
    for head, _ in find_parts(body, boundary):
        match = _NAME.search(body, head.start, head.stop)
        name, suffix = bytes(match[1] or match[2] or b"") if match else b"", b""
        if match and name.decode("latin-1") not in repeatable:
            number = len(seen)
            while name + suffix in seen:
                number += 1
                suffix = b"~%d" % number
            seen.add(name + suffix)
            if suffix:
                changes.append((slice(match.end(), match.end()), suffix))
    return spliced(body, changes)
