"""The metrics of a local Ray, on the port and under the names that TorchServe uses."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import requests


@contextmanager
def relayed_metrics(port: int, home: Path) -> Iterator[int]:
    """Gives the port for Ray to export on. That one asks for a token that only Ray's home holds."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        inner = spare.getsockname()[1]

    class Relay(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            token = home / ".ray" / "auth_token"
            try:
                with requests.Session() as session:
                    session.trust_env = False  # no proxy for loopback
                    if token.exists():
                        session.headers["Authorization"] = f"Bearer {token.read_text().strip()}"
                    reply = session.get(f"http://127.0.0.1:{inner}/metrics", timeout=10)
            except requests.RequestException:
                self.send_error(503)
                return
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
            self.end_headers()
            self.wfile.write(reply.content.replace(b"ray_framelane_", b"framelane_"))

        def log_message(self, format: str, *args: object) -> None:
            """A line for each scrape would drown the log."""

    with HTTPServer(("127.0.0.1", port), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield inner
        finally:
            server.shutdown()
