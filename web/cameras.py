"""The page of live cameras, as `stream --preview` and `watch --port` both serve it.

The browser draws the answers, and asks for the frames of the cameras that are on its screen in one
request. So nothing is done while nobody looks, and any number of cameras take one connection.
"""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from ..media.geometry import Size
from ..media.images.decoding import fitted
from ..media.images.encoding import to_jpeg
from ..wire import Result, values
from ..wire.batch import Pixels
from ..wire.display import headline
from ..wire.fields import Checks, check_options
from ..wire.shapes import Shapes
from .answers import Answer, Refusal
from .exchange import Exchange, Port
from .static import page_answer

_LONGEST_SIDE = 1280
_QUALITY = 80
_LIVE: Checks = {
    "cameras": values.several(values.whole(0)),
    "shown": values.several(values.whole(-1)),
    "width": values.whole(1),
}
# A picture is fetched with no Origin, so this is what keeps it off another site's page.
_PRIVATE = {"cross-origin-resource-policy": "same-origin", "x-content-type-options": "nosniff"}

Counts = Mapping[str, Mapping[str, int]]


class LiveFrame(NamedTuple):
    """A camera's latest frame, as RGB or a JPEG. `size` is the one that its boxes are in."""

    index: int  # type: ignore[assignment]
    picture: Pixels | bytes
    size: Size
    result: Result


class CamerasPort(Port):
    """Serves the page. A subclass says how the cameras are, and may add routes."""

    def status(self) -> dict[str, Any]:
        """What the page shows beside the pictures. Its `cameras` is a list."""
        raise NotImplementedError

    def frames(self) -> Mapping[str, LiveFrame | None]:
        """Each camera's latest frame if it has one, in the order of `status`."""
        raise NotImplementedError

    def reply(self, exchange: Exchange) -> Answer:
        """The answer on a route that is not one of the page's files. It is made in a thread."""
        self.access.check_token(exchange.headers, "inference")
        match exchange.segments:
            case ["status"]:
                return Answer.of_json(self.status())
            case ["live"]:
                return Answer.of_json({"frames": self._live(**query_of(exchange, _LIVE))})
        raise Refusal.no_route()

    async def answer(self, exchange: Exchange) -> None:
        if exchange.method not in ("GET", "HEAD"):
            raise Refusal(405, "This server can only be read.")
        exchange.added_headers |= _PRIVATE
        page = await page_answer(exchange.segments, "cameras/index.html")
        answer = page or await asyncio.to_thread(self.reply, exchange)
        # An unhealthy site's 503 is an answer, and no failure to log.
        await exchange.send(answer, is_logged=True)

    def _live(
        self, cameras: Iterable[int] = (), shown: Iterable[int] = (), width: int = _LONGEST_SIDE
    ) -> list[dict[str, Any]]:
        """The frames of the cameras with these numbers, but for those with the indices `shown`."""
        held = dict(zip(cameras, shown, strict=False))
        return [
            _sent(name, frame, width)
            for number, (name, frame) in enumerate(self.frames().items())
            if frame and held.get(number, frame.index) != frame.index
        ]


def query_of(exchange: Exchange, checks: Checks) -> dict[str, Any]:
    """A request's query, with each value after its check. An empty value counts as not given."""
    text = exchange.scope["query_string"].decode(errors="replace")
    return check_options(parse_qsl(text), checks)


def shapes_of(
    lines: Shapes | None, crossings: Counts, zones: Shapes | None, visits: Counts
) -> list[dict[str, Any]]:
    """Lines and zones as the page takes them, each with its counts as a number and its unit."""
    return [
        {
            "kind": kind,
            "name": name,
            "points": list(zip(points[::2], points[1::2], strict=True)),
            "counts": [(count, unit) for unit, count in counts.get(name, {}).items()],
        }
        for kind, shapes, counts in (("line", lines, crossings), ("zone", zones, visits))
        for name, points in (shapes or {}).items()
    ]


def _sent(name: str, frame: LiveFrame, most_width: int) -> dict[str, Any]:
    picture, (height, width) = frame.picture, frame.size
    if not isinstance(picture, bytes):
        picture = to_jpeg(fitted(picture, _LONGEST_SIDE, min(most_width, _LONGEST_SIDE)), _QUALITY)
    result = frame.result
    drawn = Result(index=frame.index, time=result.time, labels=result.labels, boxes=result.boxes)
    return {
        "name": name,
        "size": (width, height),
        "result": drawn.to_dict(),
        "headline": headline(result),
        "jpeg": base64.b64encode(picture).decode(),
    }
