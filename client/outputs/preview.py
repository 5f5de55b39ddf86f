"""A web page on loopback that shows the annotated streams."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

import simplejpeg

from ...common.errors import UserError
from ...web.access import Access
from ...web.answers import Answer, Refusal
from ...web.exchange import Exchange, Port
from ...web.static import page_file
from ...wire import InputError
from ...wire.batch import Pixels
from ..flow.lane import Lane
from .status import status_of


class Preview(Port):
    """A server for the page, on `port` or any free one. `url` is its address."""

    def __init__(self, lanes: Sequence[Lane], port: int) -> None:
        from ...web.listener import Listener, bind, listening  # uvicorn is slow to import

        super().__init__(Access(None, None, ()))
        self._lanes = lanes
        self._latest: dict[str, tuple[int, Pixels]] = {}
        try:
            bound = bind("127.0.0.1", port)
        except UserError as error:
            raise InputError("bad_option", f"{error}; give the preview another") from None
        self.url = f"http://127.0.0.1:{bound.getsockname()[1]}/"
        self._serving = ExitStack()
        self._serving.enter_context(listening([Listener(self, bound)]))

    def show(self, name: str, time: float | None, pixels: Pixels) -> None:
        self._latest[name] = self._latest.get(name, (0,))[0] + 1, pixels

    def close(self) -> None:
        self._serving.close()

    async def answer(self, exchange: Exchange) -> None:
        frames = {str(n): self._latest.get(lane.name) for n, lane in enumerate(self._lanes)}
        match exchange.segments:
            case [""]:
                answer = await page_file("cameras/index.html")
            case ["page", *names]:
                answer = await page_file("/".join(names))
            case ["status"]:
                pairs = zip(self._lanes, frames.values(), strict=True)
                rows = [status_of(lane) | {"shown": frame and frame[0]} for lane, frame in pairs]
                answer = Answer.of_json({"cameras": rows})
            case ["frames", number] if frame := frames.get(number):
                headers = {"content-type": "image/jpeg", "cache-control": "no-store"}
                headers["cross-origin-resource-policy"] = "same-origin"
                answer = Answer(200, headers, simplejpeg.encode_jpeg(frame[1], 85))
            case _:
                raise Refusal.no_route()
        await exchange.send(answer)
