"""Reading an HLS playlist, with each of its files fetched here.

FFmpeg would open the segments with none of the TLS options that it was given, and so send the
password to whoever answers.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

import av
import httpx2
from av.container import InputContainer

from ...wire import InputError
from ..flow.lane import Lane
from ..flow.shared import Stopped
from ..http.addresses import basic_login, origin_of, without_login
from ..http.retries import backoff
from ..http.transport import Transport, new_request
from .certificates import camera_context, certificate_fault
from .demuxer import WRONG_LOGIN, Lost, PiecesFile, Refused
from .tunnel import route

_OPTIONS = {
    "protocol_whitelist": "none",
    # These two work only with FFmpeg's own connections.
    "http_persistent": "0",
    "http_multiple": "0",
    "live_start_index": "-2",
}
_TRIES, _MOST_REDIRECTS = 4, 8
# A line that is an address, or a tag's attribute that is one.
_LINK = re.compile(r'^[^#\s]\S*|(?<=URI=")[^"]+', re.MULTILINE)


@contextmanager
def open_playlist(
    url: str, lane: Lane, options: Mapping[str, str], timeouts: tuple[float, float]
) -> Iterator[InputContainer]:
    """The playlist as one video. What went wrong in fetching is raised on leaving the block."""
    with ExitStack() as stack:
        fetcher = _Fetcher(url, lane, stack)
        try:
            yield stack.enter_context(
                av.open(
                    url,
                    "r",
                    "hls",
                    container_options={**options, **_OPTIONS},
                    timeout=timeouts,
                    metadata_errors="ignore",
                    io_open=fetcher.open,
                )
            )
        except av.FFmpegError:
            if fetcher.fault is None:
                raise
    if fetcher.fault:
        raise fetcher.fault


class _Fetcher:
    """Opens the files that FFmpeg asks for.

    PyAV prints an error that passes through FFmpeg, and FFmpeg goes on to the next segment. So the
    first `fault` is kept here, and from then on every file is empty.
    """

    def __init__(self, url: str, lane: Lane, stack: ExitStack) -> None:
        self._url, self._lane, self._stack = url, lane, stack
        self._hosts: dict[str, _Host] = {}
        self._cookies = httpx2.Cookies()
        self.fault: Exception | None = None

    def open(self, url: str, _flags: int, options: dict[str, str]) -> PiecesFile:
        return PiecesFile(self._guarded(self._pieces(url, options)))

    def _guarded(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            if self.fault is None:
                yield from pieces
        except (InputError, Lost, Stopped) as error:
            self.fault = error
        except httpx2.TimeoutException:
            self.fault = Lost("it is silent")
        except Exception as error:  # Its text may hold the address.
            self.fault = Lost(f"a part of it cannot be read ({type(error).__name__})")

    def _pieces(self, url: str, options: dict[str, str]) -> Iterator[bytes]:
        if url.startswith("data:"):
            yield _through_ffmpeg(url, {})
        elif url.startswith(("crypto+", "crypto:")):
            # FFmpeg has the key, and asks for the segment to be decrypted with it.
            if data := base64.b64encode(b"".join(self._pieces(url[7:], options))).decode():
                keys = {name: options[name] for name in ("key", "iv")}
                yield _through_ffmpeg(f"crypto+data:application/octet-stream;base64,{data}", keys)
        elif not url.startswith(("http://", "https://")):
            raise Lost("it names a file that is not on a web server")
        else:
            yield from self._download(url, options)

    def _download(self, url: str, options: dict[str, str]) -> Iterator[bytes]:
        skip, headers = int(options.get("offset", 0)), {"Accept-Encoding": "identity"}
        if "end_offset" in options:
            headers["Range"] = f"bytes={skip}-{int(options['end_offset']) - 1}"
        for failures in range(_TRIES):
            reply, final = self._follow(url, headers)
            if reply.is_success:
                break
            reply.close()
            status = reply.status_code
            if url == self._url:
                raise Refused(WRONG_LOGIN) if status in (401, 403) else Lost(f"status {status}")
            self._lane.sleep(backoff(failures))
        else:
            self._lane.warn(f"a part of its playlist is left out, as its server answers {status}")
            return
        with closing(reply):
            skip, pieces = 0 if reply.status_code == 206 else skip, reply.iter_bytes()
            for piece in pieces:
                if final != url and piece.startswith(b"#EXTM3U"):
                    # FFmpeg knows of no redirect, and would look for the files in the old place.
                    text = b"".join([piece, *pieces]).decode(errors="replace")
                    piece = _LINK.sub(lambda link: urljoin(final, link[0]), text).encode()
                yield piece[skip:]
                skip = max(0, skip - len(piece))

    def _follow(self, url: str, headers: dict[str, str]) -> tuple[httpx2.Response, str]:
        """The reply after any redirects, and the address that gave it."""
        for _ in range(_MOST_REDIRECTS):
            self._lane.check()
            if (origin := origin_of(url)) not in self._hosts:
                self._hosts[origin] = _Host(url, self._lane, self._stack)
            request = new_request("GET", without_login(urlsplit(url)), headers)
            self._cookies.set_cookie_header(request)
            reply = self._hosts[origin].get(request)
            self._cookies.extract_cookies(reply)
            if not reply.has_redirect_location:
                return reply, url
            reply.close()
            url = urljoin(url, reply.headers["Location"])
        raise Lost("it redirects without end")


class _Host:
    """The connections to one host of a playlist. A login goes only to the host that it names."""

    def __init__(self, url: str, lane: Lane, stack: ExitStack) -> None:
        self._origin, self._settings = origin_of(url), lane.settings
        self._via = httpx2.URL(stack.enter_context(route(self._origin, self._settings)))
        context = camera_context(self._settings) if self._via.scheme == "https" else None
        self._transport = stack.enter_context(closing(Transport(str(self._via), context)))
        parts = urlsplit(url)
        self._basic, self._wants_basic = basic_login(parts), False
        login = (unquote_to_bytes(part or "") for part in (parts.username, parts.password))
        self._auth = httpx2.DigestAuth(*login) if self._basic else httpx2.Auth()

    def get(self, request: httpx2.Request) -> httpx2.Response:
        """The reply, with the login given in the form that the host asks for."""
        if self._wants_basic:
            request.headers.update(self._basic)
            return self._send(request)
        flow = self._auth.sync_auth_flow(request)
        reply = self._send(next(flow))
        if reply.status_code != 401 or not self._basic:
            return reply
        reply.close()
        try:
            return self._send(flow.send(reply))
        except StopIteration:  # It did not ask for a digest.
            self._wants_basic = True
            return self.get(request)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        url = self._via.copy_with(raw_path=request.url.raw_path)
        sent = httpx2.Request("GET", url, headers=request.headers)
        try:
            reply = self._transport.send(sent, self._settings.camera_timeout)
        except httpx2.ConnectError:
            fault = certificate_fault(self._origin, self._settings)
            raise (Refused(fault) if fault else Lost("it cannot be reached")) from None
        reply.request = request
        return reply


def _through_ffmpeg(url: str, options: dict[str, str]) -> bytes:
    """The bytes that a data: address holds."""
    options = options | {"protocol_whitelist": "crypto,data"}
    with av.open(url, "r", "data", container_options=options) as container:
        return b"".join(bytes(packet) for packet in container.demux())
