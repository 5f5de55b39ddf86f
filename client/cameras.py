"""Readers for what comes as it comes: cameras, network streams and pipes."""

from __future__ import annotations

import io
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import av
import cv2

from ..media import kinds
from ..wire import InputError
from ..wire.batch import Pixels
from .demuxing import Counter, Demuxer, Ended
from .lane import Lane, log
from .pace import backoff
from .recorded import read_file
from .records import Shot

# With no source up after this long, the addresses are more likely wrong than the cameras down.
FIRST_FRAME_SECONDS = 15.0
# A live playlist is silent for a whole segment at a time.
_PLAYLIST_SECONDS = 30.0
_REFUSED = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)
_NETWORK = "rtsp,rtsps,rtmp,rtmps,rtp,srtp,srt,udp,tcp,tls,http,https,httpproxy,crypto,data"


class _Lost(Exception):
    """The source went away. The text says how, and holds no address."""


def read_url(url: str, lane: Lane) -> None:
    settings = lane.shared.settings
    seconds = settings.camera_timeout
    options = {
        # A remote playlist must not name local files.
        "protocol_whitelist": _NETWORK,
        "rw_timeout": str(int(seconds * 1e6)),
        # FFmpeg otherwise watches for five seconds, and all that it saw is stale by then.
        "analyzeduration": "500000",
        "fpsprobesize": "0",
        "live_start_index": "-2",
        "seg_max_retry": "3",
    }
    if url.lower().startswith("rtsp"):
        options |= {"rtsp_transport": settings.transport, "allowed_media_types": "video"}
        options["timeout"] = options["rw_timeout"]
    patience = max(seconds, _PLAYLIST_SECONDS) if url.lower().startswith("http") else seconds

    def connect(counter: Counter) -> None:
        try:
            with av.open(
                url,
                "r",
                container_options=options,
                timeout=(max(patience, 2 * seconds), patience),
                metadata_errors="ignore",
            ) as container:
                length = (container.duration or 0) / av.time_base
                if not counter.count:
                    # A snapshot address gives one picture, and is asked again and again.
                    lane.live = settings.live or length <= 0 or "jp" in container.format.name
                counter.restart()
                Demuxer(container, lane, counter).run()
        except av.FFmpegError as error:
            # Not chained, and not quoted whole: PyAV's errors hold the address with its password.
            if isinstance(error, _REFUSED) and not counter.count:
                message = "the camera refused the user or password; check them, and write any of"
                raise InputError(
                    "bad_request", f"{message} @ : / # in them as %40 and so on"
                ) from None
            if isinstance(error, av.InvalidDataError) and counter.count and not lane.live:
                # Reading a recording again would only find the same fault.
                lane.warn(f"it breaks off after {counter.count} frames ({error.strerror})")
                return
            silent = isinstance(error, av.ExitError | TimeoutError)
            raise _Lost("it is silent" if silent else error.strerror) from None
        if lane.live:
            raise _Lost("it ended")
        if counter.time < length - 2:
            lane.warn(f"it ended after {counter.time:.1f} s of {length:.1f} s")

    _reconnecting(connect, lane)


def read_webcam(device: int | str, lane: Lane) -> None:
    """Through OpenCV, which finds a webcam by its number on every system."""

    def connect(counter: Counter) -> None:
        # OpenCV would print its own lines about each backend that it tries, at every try.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        capture = cv2.VideoCapture(device)
        try:
            if not capture.isOpened():
                if not counter.count:
                    message = "no such webcam opens; check that it is plugged in and not in use"
                    raise InputError("bad_request", message)
                raise _Lost("it does not open")
            counter.restart()
            while (frame := capture.read())[0]:
                if mark := counter.mark(None, True, time.monotonic()):
                    lane.put(Shot(mark, partial(_from_bgr, frame[1])))
        finally:
            capture.release()
        raise _Lost("it gives no frames")

    lane.live = True
    _reconnecting(connect, lane)


def _from_bgr(frame: Any) -> Pixels:
    return cast(Pixels, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))


def _reconnecting(connect: Callable[[Counter], None], lane: Lane) -> None:
    """No open handle recovers, and a killed server looks like an end, so each try opens anew."""
    counter, failures = Counter(lane), 0
    while True:
        before = counter.count
        try:
            with suppress(Ended):
                connect(counter)
            return
        except _Lost as lost:
            lane.check()
            reason = str(lost)
        if not counter.count:
            message = f"no frame came ({reason}); check the address, and that the camera is on"
            lane.error = InputError("no_frames", f"{lane.name}: {message}")
            waited = time.monotonic() - lane.shared.began
            if waited > FIRST_FRAME_SECONDS and not lane.shared.any_captured:
                raise InputError("no_frames", message)
        failures = 0 if counter.count > before else failures + 1
        if lane.state != "reconnecting":
            log.warning("%s: %s; trying again", lane.name, reason)
        lane.state = "reconnecting"
        lane.sleep(backoff(failures))


def read_pipe(pipe: IO[bytes], threads: int, lane: Lane) -> None:
    """A format that can be played as it comes is. Anything else is first saved, as a file."""
    head = b""
    while len(head) < kinds.HEAD and (piece := pipe.read(kinds.HEAD - len(head))):
        head += piece
    kinds.refuse_known(head)
    kind = kinds.kind_of(head)
    indexed = head[4:8] in (b"ftyp", b"moov", b"mdat", b"free", b"wide") and b"mvex" not in head
    whole = any(getattr(lane.shared.options, name) for name in ("frames", "indices", "times"))
    if not head or indexed or whole or pipe.seekable() or kind not in (None, "media", "jpeg"):
        with tempfile.TemporaryDirectory(prefix="framelane-") as folder:
            with open(path := Path(folder, "pipe"), "wb") as file:
                file.write(head)
                shutil.copyfileobj(pipe, file)
            return read_file(path, threads, lane)
    lane.live = lane.shared.settings.live
    options = {"protocol_whitelist": "none", "analyzeduration": "500000", "fpsprobesize": "0"}
    counter = Counter(lane)
    try:
        file_format = "mjpeg" if kind == "jpeg" else None
        if file_format:
            options["probesize"] = "32"
        with (
            suppress(Ended),
            av.open(
                _Rewound(head, pipe),
                "r",
                file_format,
                container_options=options,
                metadata_errors="ignore",
            ) as container,
        ):
            Demuxer(container, lane, counter).run()
    except av.FFmpegError as error:
        if not counter.count:
            raise kinds.unsupported(head) from None
        lane.warn(f"it breaks off after {counter.count} frames ({error.strerror})")
    if not counter.count:
        raise InputError("no_frames", "no frame of it decodes; check what writes to the pipe")
    return None


class _Rewound(io.RawIOBase):
    """A pipe with the bytes that were read to tell its kind put back."""

    def __init__(self, head: bytes, pipe: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        # read1 gives what has come, where read would wait for a whole buffer.
        self._read: Callable[[int], bytes] = getattr(pipe, "read1", pipe.read)

    def read(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or self._read(size)

    def readable(self) -> bool:
        return True
