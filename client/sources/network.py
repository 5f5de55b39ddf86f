"""Reading a camera or a recording at a network address."""

from __future__ import annotations

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from ...media.images.bundles import IMAGE_SUFFIXES
from ...wire import InputError
from ..flow.lane import Lane
from ..flow.records import JPEGS, CapturedFrame, VideoPacket
from ..http.transport import proxy_for
from .certificates import certificate_fault, tls_options
from .demuxer import WRONG_LOGIN, Demuxer, FrameCounter, Lost, Refused
from .http_pictures import NoPictures, PictureReply
from .playlists import open_playlist
from .tunnel import route

# A live playlist is silent for a whole segment at a time.
_PLAYLIST_SECONDS = 30.0
# Without the option fps, a snapshot address is asked at most this often.
_SNAPSHOT_SECONDS = 0.1
_REFUSED = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)
_PROTOCOLS = "rtsp,rtsps,rtmp,rtmps,rtp,srtp,srt,udp,tcp,tls,http,https,httpproxy,crypto,data"
# FFmpeg opens what these name with none of the TLS options that it was given.
_PLAYLISTS = {"hls", "dash", "concat", "imf"}


class NetworkSource:
    """One address. `connect` reads it until it ends, and is called again after each break.

    FFmpeg connects, and reads video. An HTTP reply that is a snapshot, or MJPEG in a framing that
    FFmpeg refuses, is taken as plain bytes and searched for pictures.
    """

    def __init__(self, url: str, lane: Lane) -> None:
        self._url, self._route, self._lane = url, url, lane
        self._settings = settings = lane.settings
        self._is_http = url.startswith("http")
        path = urlsplit(url).path.lower() if self._is_http else ""
        self._as_pictures, self._is_playlist = path.endswith(IMAGE_SUFFIXES), path.endswith(".m3u8")
        seconds = settings.camera_timeout
        patience = max(seconds, _PLAYLIST_SECONDS) if self._is_http else seconds
        self._timeouts = (max(patience, 2 * seconds), patience)
        self._options = tls_options(settings) | {
            # What a camera sends must not name local files.
            "protocol_whitelist": _PROTOCOLS,
            "format_whitelist": ",".join(av.formats_available - _PLAYLISTS),
            "rw_timeout": str(int(seconds * 1e6)),
            # FFmpeg otherwise watches for five seconds, and all that it saw is stale by then.
            "analyzeduration": "500000",
            "fpsprobesize": "0",
            "raw_packet_size": "65536",
        }
        if url.startswith("rtsp"):
            self._options |= {"rtsp_transport": settings.transport, "allowed_media_types": "video"}
            self._options["timeout"] = self._options["rw_timeout"]

    def connect(self, counter: FrameCounter) -> None:
        """Returns at the end of a recording. Raises Lost where another try may help."""
        try:
            with route(self._url, self._settings) as self._route:
                for _ in range(2):
                    if (self._read_pictures if self._as_pictures else self._read_video)(counter):
                        return
                    self._as_pictures = not self._as_pictures
            raise Lost("what it sends is neither video nor pictures")
        except av.FFmpegError as error:
            # Not chained, and not quoted whole: PyAV's errors hold the address with its password.
            raise self._explain(error) from None

    def _open(self, file_format: str | None = None) -> InputContainer:
        options = self._options.copy()
        if self._is_http:
            # With no value at all, FFmpeg would take the environment's proxy for any host.
            options["http_proxy"] = proxy_for(self._route) or ""
            if self._route != self._url:
                options["headers"] = f"Host: {urlsplit(self._url).netloc.rpartition('@')[2]}\r\n"
        return av.open(
            self._route,
            "r",
            file_format,
            container_options=options,
            timeout=self._timeouts,
            metadata_errors="ignore",
        )

    def _open_video(self, stack: ExitStack) -> InputContainer:
        if not self._is_playlist:
            try:
                return stack.enter_context(self._open())
            except av.ArgumentError:  # This is how FFmpeg refuses a format that is not listed.
                if not self._is_http:
                    raise
        options = self._options | {"format_whitelist": ",".join(av.formats_available)}
        return stack.enter_context(open_playlist(self._url, self._lane, options, self._timeouts))

    def _read_video(self, counter: FrameCounter) -> bool:
        """False if the reply must be searched for pictures instead."""
        lane, before, name = self._lane, counter.count, ""
        try:
            with ExitStack() as stack:
                container = self._open_video(stack)
                name, length = container.format.name, (container.duration or 0) / av.time_base
                if self._is_http and (name in ("image2", "mjpeg") or name.endswith("_pipe")):
                    return False
                if not counter.count:
                    lane.live = self._settings.live or length <= 0 or "jp" in name
                counter.restart()
                Demuxer(container, lane, counter).run()
        except av.InvalidDataError as error:
            if counter.count and not lane.live:
                # Reading a recording again would only find the same fault.
                lane.warn(f"it breaks off after {counter.count} frames ({error.strerror})")
                return True
            if self._is_http and name in ("", "mpjpeg"):
                return False
            raise
        if name == "mpjpeg" and self._is_http and counter.count == before:
            return False
        if lane.live:
            raise Lost("it ended")
        if counter.time < length - 2:
            lane.warn(f"it ended after {counter.time:.1f} s of {length:.1f} s")
        return True

    def _read_pictures(self, counter: FrameCounter) -> bool:
        """False if the reply holds no pictures. A snapshot is asked for again and again."""
        lane, first = self._lane, True
        while True:
            asked, count = time.monotonic(), 0
            with self._open("data") as container:
                try:
                    reply = PictureReply(self._pieces(container), container.size or 0)
                except NoPictures:
                    return False
                if first:
                    lane.live, first = True, False
                    counter.restart()
                for picture in reply:
                    count += 1
                    if lane.settings.on_packet and picture.startswith(b"\xff\xd8"):
                        lane.settings.on_packet(VideoPacket(JPEGS, picture, True, time.time()))
                    if info := counter.info(None, True, time.monotonic()):
                        lane.put(CapturedFrame(info, picture))
            if count > 1 or not reply.is_snapshot:
                raise Lost("it ended")
            due = counter.next_wanted()
            lane.sleep((asked + _SNAPSHOT_SECONDS if due is None else due) - time.monotonic())

    def _pieces(self, container: InputContainer) -> Iterator[bytes]:
        try:
            for packet in container.demux():
                self._lane.check()
                yield bytes(packet)
        except av.FFmpegError as error:
            # A reply of no stated length ends by closing, which FFmpeg takes for an I/O error.
            if container.size or error.errno != errno.EIO:
                raise

    def _explain(self, error: av.FFmpegError) -> Exception:
        """An InputError for what no other try can mend, and otherwise Lost."""
        if isinstance(error, av.ProtocolNotFoundError):
            scheme = self._url.partition(":")[0].upper()
            message = f"the FFmpeg in this PyAV cannot read {scheme}; pipe it in from one that can"
            example = "ffmpeg -i ADDRESS -c copy -f mpegts - | framelane stream NAME - --live"
            return InputError("unsupported", f"{message}: {example}")
        if isinstance(error, _REFUSED):
            return Refused(WRONG_LOGIN)
        if isinstance(error, av.ExitError | TimeoutError):
            return Lost("it is silent")
        fault = certificate_fault(self._url, self._settings)
        return Refused(fault) if fault else Lost(error.strerror)
