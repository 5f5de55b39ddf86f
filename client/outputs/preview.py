"""A web page on loopback that shows the annotated streams."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import simplejpeg

from ...wire import InputError
from ...wire.batch import Pixels
from ..flow.lane import Lane
from .status import status_of

STATIC = Path(__file__).with_name("static")
_FILES = {
    "/": ("text/html", "preview.html"),
    "/look.css": ("text/css", "look.css"),
    "/preview.css": ("text/css", "preview.css"),
    "/preview.js": ("text/javascript", "preview.js"),
}


class Preview:
    """A server for the page, on `port` or any free one. `url` is its address."""

    def __init__(self, lanes: Sequence[Lane], port: int) -> None:
        self._lanes = lanes
        self._latest: dict[str, tuple[int, Pixels]] = {}
        content = self._content

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            timeout = 10
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                # Another site could point a name of its own at 127.0.0.1 to watch the cameras.
                if self.headers.get("Host", "").split(":")[0] not in ("127.0.0.1", "localhost"):
                    return self.send_error(HTTPStatus.FORBIDDEN)
                found = content(self.path.partition("?")[0])
                if found is None:
                    return self.send_error(HTTPStatus.NOT_FOUND)
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", found[0])
                self.send_header("Content-Length", str(len(found[1])))
                self.send_header("Cache-Control", "no-store")
                self.send_header("Cross-Origin-Resource-Policy", "same-origin")
                self.end_headers()
                self.wfile.write(found[1])
                return None

            def handle(self) -> None:
                with suppress(ConnectionError):  # a closed tab
                    super().handle()

            def log_message(self, *_: Any) -> None:
                pass

        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        except OSError as error:
            message = f"the preview cannot use port {port} ({error.strerror}); choose another"
            raise InputError("bad_option", message) from None
        self._closed = False
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(0.1,), name="framelane-preview", daemon=True).start()

    def show(self, name: str, time: float | None, pixels: Pixels) -> None:
        self._latest[name] = self._latest.get(name, (0,))[0] + 1, pixels

    def close(self) -> None:
        self._closed = True
        self._server.shutdown()
        self._server.server_close()

    def _content(self, path: str) -> tuple[str, bytes] | None:
        if self._closed:
            return None
        if path in _FILES:
            kind, name = _FILES[path]
            return f"{kind}; charset=utf-8", (STATIC / name).read_bytes()
        if path == "/status":
            sources = [
                status_of(lane) | {"shown": self._latest.get(lane.name, (0,))[0]}
                for lane in self._lanes
            ]
            return "application/json", json.dumps(sources).encode()
        for number, lane in enumerate(self._lanes):
            if path == f"/frames/{number}" and lane.name in self._latest:
                return "image/jpeg", simplejpeg.encode_jpeg(self._latest[lane.name][1], 85)
        return None
