"""Cameras and other peers on loopback, which can be frozen, killed and started again."""

import base64
import itertools
import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests


def need(program):
    """The program's path. Without it a test is skipped, except in CI, where it fails."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return shutil.which(program) or give_up(f"{program} is not on PATH; make test installs it")


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=10, what="the condition"):
    until = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < until, f"{what} did not come within {seconds} s"
        time.sleep(0.02)


def self_signed(path, name="IP:127.0.0.1"):
    """Writes a certificate for `name` to `path`, and its key beside it."""
    command = [need("openssl"), "req", "-x509", "-nodes", "-newkey", "ec", "-subj", "/CN=camera"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", f"subjectAltName={name}"]
    command += ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return path


class Quiet:
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()


class Peer:
    """An HTTP server that keeps its port across restarts. With a `certificate`, it speaks TLS."""

    port = 0
    server = None
    certificate = None

    def start(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), self.handler())
        self.port = self.server.server_port
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.certificate.with_suffix(".key"))
            self.server.socket = context.wrap_socket(
                self.server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def kill(self):
        server, self.server = self.server, None
        if server:
            server.shutdown()
            server.server_close()

    @property
    def url(self):
        return f"{'https' if self.certificate else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class MjpegCamera(Peer):
    """Shows `jpegs` in a loop at `rate`. `login` is the "user:password" that it asks for."""

    def __init__(self, jpegs, rate=20, login=None):
        self.jpegs, self.rate, self.login = jpegs, rate, login
        self.frozen = False

    def freeze(self):
        self.frozen = True

    def thaw(self):
        self.frozen = False

    def handler(camera):
        class Handler(Quiet, BaseHTTPRequestHandler):
            def do_GET(self):
                login = f"Basic {base64.b64encode((camera.login or '').encode()).decode()}"
                if camera.login and self.headers.get("Authorization") != login:
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                    self.send_header("Content-Length", "0")
                    self.end_headers()
                    return
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                began = time.monotonic()
                for count, jpeg in enumerate(itertools.cycle(camera.jpegs)):
                    time.sleep(max(0, began + count / camera.rate - time.monotonic()))
                    if camera.server is not self.server:
                        return
                    if not camera.frozen:
                        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                        self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")

        return Handler


class RawCamera(Peer):
    """Answers each request with the next of `replies`, in a loop. A reply is a list of pieces."""

    def __init__(self, content_type, replies, sized=False):
        self.content_type, self.replies, self.sized = content_type, itertools.cycle(replies), sized
        self.requests = 0

    def handler(camera):
        class Handler(Quiet, BaseHTTPRequestHandler):
            def do_GET(self):
                camera.requests += 1
                pieces = next(camera.replies)
                self.send_response(200)
                self.send_header("Content-Type", camera.content_type)
                if camera.sized:
                    self.send_header("Content-Length", str(sum(map(len, pieces))))
                self.end_headers()
                for piece in pieces:
                    self.wfile.write(piece)
                    time.sleep(0.02)

        return Handler


class Site(Peer):
    """Serves a folder's files."""

    def __init__(self, folder):
        self.folder = folder

    def handler(self):
        class Handler(Quiet, SimpleHTTPRequestHandler):
            pass

        return partial(Handler, directory=self.folder)


class Gate(Peer):
    """Stands before a real server. `rule(body, headers)` may give a status and a body to answer
    with instead, or sleep to slow the link. Requests to describe the model pass untouched."""

    def __init__(self, behind, rule=lambda body, headers: None):
        self.behind, self.rule = behind, rule
        self.bodies = []
        self.connections = set()

    def handler(gate):
        class Handler(Quiet, BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                answer, kind = None, "application/json"
                if "describe" not in self.headers.get("Framelane-Options", ""):
                    gate.bodies.append(body)
                    gate.connections.add(self.client_address)
                    answer = gate.rule(body, self.headers)
                if answer is None:
                    reply = requests.post(gate.behind + self.path, body, headers=dict(self.headers))
                    answer, kind = (reply.status_code, reply.content), reply.headers["Content-Type"]
                self.send_response(answer[0])
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(answer[1])))
                self.end_headers()
                self.wfile.write(answer[1])

        return Handler


class RtspCamera:
    """mediamtx, to which ffmpeg plays `video` in a loop.

    With a `certificate`, it also answers at `secure_url`. With `hls` too, it has a playlist at
    `playlist_url`. Readers must then log in as me:hunter2.
    """

    def __init__(self, video, folder, certificate=None, hls=False):
        self.programs = need("mediamtx"), need("ffmpeg")
        self.video, self.folder = video, folder
        self.port = unused_port()
        self.url = f"rtsp://127.0.0.1:{self.port}/live"
        self.processes = []
        self.encryption = ""
        if certificate:
            place = f"127.0.0.1:{unused_port()}"
            self.secure_url = f"rtsps://{place}/live"
            self.encryption = (
                f"rtspEncryption: optional\nrtspsAddress: {place}\nrtspServerCert: {certificate}\n"
                f"rtspServerKey: {certificate.with_suffix('.key')}\n"
            )
        self.hls = "hls: no\n"
        if hls:
            place = f"127.0.0.1:{unused_port()}"
            self.playlist_url = f"https://{place}/live/index.m3u8"
            self.hls = (
                f"hlsAddress: {place}\nhlsEncryption: yes\nhlsServerCert: {certificate}\n"
                f"hlsServerKey: {certificate.with_suffix('.key')}\nhlsAlwaysRemux: yes\n"
                "hlsVariant: fmp4\nhlsSegmentDuration: 500ms\nauthInternalUsers:\n"
                "- {user: any, permissions: [action: publish]}\n"
                "- {user: me, pass: hunter2, permissions: [action: read]}\n"
            )

    def start(self):
        config = self.folder / "mediamtx.yml"
        config.write_text(
            f"rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\n{self.encryption}"
            f"rtmp: no\n{self.hls}webrtc: no\nsrt: no\npaths:\n  live:\n"
        )
        self._run(self.programs[0], config)
        wait_for(lambda: self._describe() is not None, what="mediamtx")
        self._run(
            self.programs[1], "-nostdin", "-re", "-stream_loop", -1,
            "-i", self.video, "-an", "-c", "copy",
            "-f", "rtsp", "-rtsp_transport", "tcp", self.url,
        )  # fmt: skip
        wait_for(lambda: b" 200 " in (self._describe() or b""), what="the published stream")
        return self

    def freeze(self):
        self.processes[0].send_signal(signal.SIGSTOP)

    def thaw(self):
        self.processes[0].send_signal(signal.SIGCONT)

    def kill(self):
        while self.processes:
            process = self.processes.pop(0)
            process.kill()
            process.wait()

    def _run(self, *command):
        with open(self.folder / "camera.log", "ab") as log:
            words = [str(word) for word in command]
            self.processes.append(subprocess.Popen(words, cwd=self.folder, stdout=log, stderr=log))

    def _describe(self):
        login = f"Authorization: Basic {base64.b64encode(b'me:hunter2').decode()}"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1) as link:
            link.sendall(f"DESCRIBE {self.url} RTSP/1.0\r\nCSeq: 1\r\n{login}\r\n\r\n".encode())
            return link.recv(32)
        return None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


class Watcher:
    """Takes a stream's results on a thread, so that a test can break things meanwhile."""

    def __init__(self, stream):
        self.stream, self.results, self.error = stream, [], None
        self.thread = threading.Thread(target=self._take, daemon=True)

    def _take(self):
        try:
            for result in self.stream:
                self.results.append(result)
        except Exception as error:
            self.error = error

    def of(self, source):
        return [result for result in self.results if source in (None, result.source)]

    def wait_for_more(self, count=3, source=None, seconds=10):
        goal = len(self.of(source)) + count
        wait_for(lambda: self.error or len(self.of(source)) >= goal, seconds, f"{source} results")
        assert self.error is None

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stream.stop()
        self.thread.join(30)
        assert not self.thread.is_alive()
        assert self.error is None


def balanced(stream):
    """The summary of a stream that has ended, once its counts are seen to balance."""
    summary = stream if isinstance(stream, dict) else stream.summary()
    for counts in (summary, *summary["sources"].values()):
        lost = counts["failed"] + sum(counts["dropped"].values())
        assert counts["captured"] == counts["answered"] + lost, summary
    return summary
