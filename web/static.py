"""The files of the browser pages."""

from __future__ import annotations

import asyncio
import mimetypes
from pathlib import Path

from .answers import Answer, Refusal

_FOLDER = Path(__file__).with_name("page")
# The page loads nothing from elsewhere and runs no inline code, so a label cannot become a script.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' blob: data:; media-src 'self' blob:; connect-src 'self' blob:; "
    "worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


async def page_answer(segments: list[str], index: str) -> Answer | None:
    """The answer if this is the path of one of the page's files. The one at / is `index`."""
    match segments:
        case [""]:
            return await _file(index)
        case ["page", *names]:
            return await _file("/".join(names))
        case ["favicon.ico"]:
            return Answer(200, {"content-type": "image/x-icon"})
    return None


async def _file(name: str) -> Answer:
    """It is looked up among the page's files, so no name can lead out."""
    files = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*.*")}
    if name not in files:
        raise Refusal.no_route()
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    content_type = f"{kind}; charset=utf-8" if kind.startswith("text/") else kind
    body = await asyncio.to_thread(files[name].read_bytes)
    return Answer(200, _HEADERS | {"content-type": content_type}, body)
