"""Stand-ins on loopback for Slack, Discord and ntfy, with the rules that their docs give."""

import email
import email.policy
import json
import time
from email.header import decode_header, make_header
from http.server import BaseHTTPRequestHandler

from support.cameras import Peer, Quiet


class Service(Peer):
    """Keeps the messages that it accepts in `posts`, and each status that it gave in `statuses`."""

    def __init__(self):
        self.posts, self.statuses = [], []

    def handler(service):
        class Handler(Quiet, BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, headers = service.take(self.path, self.headers, body)
                service.statuses.append(status)
                self.send_response(status)
                for name, value in {"Content-Length": 0, **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()

        return Handler


class Slack(Service):
    """Takes JSON with text, a section of up to 3,000 characters, and one message a second."""

    last = 0

    def take(self, path, headers, body):
        if time.monotonic() - self.last < 1:
            return 429, {"Retry-After": 1}
        post = json.loads(body)
        if "text" not in post or any(len(b["text"]["text"]) > 3000 for b in post["blocks"]):
            return 400, {}
        self.last = time.monotonic()
        self.posts.append(post)
        return 200, {}


class Discord(Service):
    """Takes up to 2,000 characters, as JSON or in a form with a file. Its bucket holds two."""

    most_bytes = 1000
    left, reset_at = 0, 0

    def take(self, path, headers, body):
        if time.monotonic() >= self.reset_at:
            self.left, self.reset_at = 2, time.monotonic() + 0.3
        if not self.left:
            return 429, {"Retry-After": 1}
        self.left -= 1
        limits = {"X-RateLimit-Remaining": self.left, "X-RateLimit-Reset-After": 0.3}
        parts = {"payload_json": body}
        if headers.get_content_type() == "multipart/form-data":
            head = f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode()
            form = email.message_from_bytes(head + body, policy=email.policy.HTTP)
            parts = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                for part in form.iter_parts()
            }
        post = json.loads(parts["payload_json"]) | {"file": parts.get("files[0]"), "path": path}
        if len(post["file"] or b"") > self.most_bytes:
            return 413, limits
        if not 0 < len(post.get("content", "").encode("utf-16-le")) <= 2 * 2000:
            return 400, limits
        self.posts.append(post)
        return 200, limits


class Ntfy(Service):
    """A body that is named, long or not UTF-8 is an attachment, which a server may not allow."""

    def __init__(self, takes_attachments=True):
        super().__init__()
        self.takes_attachments = takes_attachments

    def take(self, path, headers, body):
        title, text = (
            str(make_header(decode_header(headers.get(name, ""))))
            for name in ("X-Title", "X-Message")
        )
        is_text = len(body) < 4096 and body.decode(errors="ignore").encode() == body
        file = body if "X-Filename" in headers or not is_text else None
        if len(title.encode()) > 1024 or (file and not self.takes_attachments):
            return 400, {}
        self.posts.append({"title": title, "text": text if file else body.decode(), "file": file})
        return 200, {}


class Busy(Service):
    """Asks for a pause once, and notes when each request came."""

    def __init__(self, status, retry_after):
        super().__init__()
        self.refusal = status, {"Retry-After": retry_after} if retry_after else {}

    def take(self, path, headers, body):
        self.posts.append(time.monotonic())
        return self.refusal if len(self.posts) == 1 else (200, {})
