"""A web page on loopback that shows the annotated streams."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import simplejpeg

from ...wire import InputError
from ...wire.batch import Pixels
from ..flow.lane import Lane
from .status import status_of

# Pictures are fetched one by one. As MJPEG streams, six would use up a browser's connections.
_PAGE = b"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Framelane</title><link rel="icon" href="data:,">
<style>
body { margin: 24px; background: #14161b; color: #e8eaf0; font: 15px system-ui, sans-serif }
h1 { font-size: 18px } h1 span, small { color: #9aa3b5; font-weight: normal }
main { display: grid; gap: 16px; grid-template-columns: repeat(auto-fit, minmax(340px, 1fr)) }
figure { margin: 0; max-width: 1280px; background: #1e222b; border-radius: 8px; overflow: hidden }
img { display: block; width: 100%; max-height: 75vh; object-fit: contain; background: #000 }
figcaption { display: grid; gap: 4px; padding: 10px 14px; overflow-wrap: anywhere }
</style>
<h1>Framelane <span id="note"></span></h1><main></main>
<template><figure><img alt="No frame yet"><figcaption><b></b><span></span><small></small>
</figcaption></figure></template>
<script>
const main = document.querySelector("main"), note = document.getElementById("note");
function show(source, n) {
  if (!main.children[n]) main.append(document.querySelector("template").content.cloneNode(true));
  const [img, name, answer, facts] = main.children[n].querySelectorAll("img, b, span, small");
  name.textContent = source.name;
  answer.textContent = source.latest;
  facts.textContent = `${source.state}, ${source.answered} answered, ${source.dropped} dropped`
    + (source.latency_ms === null ? "" : `, ${Math.round(source.latency_ms)} ms`);
  const address = `frames/${n}?${source.shown}`;
  if (source.shown && img.complete && img.getAttribute("src") !== address) {
    img.onload = () => { img.alt = `${source.name}, ${img.naturalWidth}x${img.naturalHeight}` };
    img.src = address;
  }
}
async function refresh() {
  try {
    (await (await fetch("status")).json()).forEach(show);
    note.textContent = "";
    setTimeout(refresh, 60);
  } catch {
    note.textContent = "the stream has ended";
    setTimeout(refresh, 2000);
  }
}
refresh();
</script></html>
"""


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
        if path == "/":
            return "text/html; charset=utf-8", _PAGE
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
