"""The page of live cameras for a stream, on loopback."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ...common.errors import UserError
from ...web.access import Access
from ...web.cameras import CamerasPort, LiveFrame, shapes_of
from ...wire import InputError, Options, Result
from ..flow.records import PreviewImage


class Preview(CamerasPort):
    """A server for the page, on `port` or any free one. `url` is its address.

    Args:
        sources: Gives the stream's `status`.
        options: The stream's options, which hold its lines and zones.
    """

    def __init__(
        self, sources: Callable[[], list[dict[str, Any]]], options: Options, port: int
    ) -> None:
        from ...web.listener import Listener, bind, listening  # uvicorn is slow to import

        super().__init__(Access(None, None, ()))
        self._sources, self._options = sources, options
        self._frames: dict[str, LiveFrame | None] = {row["name"]: None for row in sources()}
        try:
            bound = bind("127.0.0.1", port)
        except UserError as error:
            raise InputError("bad_option", f"{error}; give the preview another") from None
        self.url = f"http://127.0.0.1:{bound.getsockname()[1]}/"
        self._serving = ExitStack()
        self._serving.enter_context(listening([Listener(self, bound)]))

    def show(self, result: Result, picture: PreviewImage) -> None:
        frame = LiveFrame(picture.info.index, picture.jpeg, picture.size, result)
        self._frames[result.source or ""] = frame

    def close(self) -> None:
        self._serving.close()

    def frames(self) -> dict[str, LiveFrame | None]:
        return self._frames.copy()

    def status(self) -> dict[str, Any]:
        cameras, lines, zones = self._sources(), self._options.lines, self._options.zones
        for camera in cameras:
            found = camera.pop("found")
            visits = {name: {"visits": n["visits"]} for name, n in found.get("zones", {}).items()}
            camera["shapes"] = shapes_of(lines, found.get("lines", {}), zones, visits)
        return {"cameras": cameras}
