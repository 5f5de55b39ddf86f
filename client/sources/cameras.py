"""Readers for what comes as it comes: cameras, network streams and pipes."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import av
import cv2

from ...media import signatures
from ...wire import InputError
from ...wire.batch import Pixels
from ..flow.lane import Lane
from ..flow.records import JPEGS, CapturedFrame, VideoPacket
from ..http.retries import backoff
from ..log import log
from .demuxer import Demuxer, Ended, FrameCounter, Lost, PiecesFile, Refused
from .network import NetworkSource
from .recorded import read_file

# With no source up after this long, the addresses are more likely wrong than the cameras down.
FIRST_FRAME_SECONDS = 15.0
_OPENCV_ERRORS_ONLY = 2
_PIPE_BYTES = 2**16


def read_url(url: str, lane: Lane) -> None:
    _reconnecting(NetworkSource(url, lane).connect, lane)


def read_webcam(device: int | str, lane: Lane) -> None:
    """Through OpenCV, which finds a webcam by its number on every system."""

    def connect(counter: FrameCounter) -> None:
        # OpenCV would print its own lines about each backend that it tries, at every try.
        # Its 4.12 has the function at the top, and later ones have it in utils.logging.
        cast(Any, getattr(cv2.utils, "logging", cv2)).setLogLevel(_OPENCV_ERRORS_ONLY)
        capture = cv2.VideoCapture(device)
        try:
            if not capture.isOpened():
                if not counter.count:
                    message = "no such webcam opens; check that it is plugged in and not in use"
                    raise InputError("bad_request", message)
                raise Lost("it does not open")
            counter.restart()
            while (frame := capture.read())[0]:
                if info := counter.info(None, True, time.monotonic()):
                    lane.put(CapturedFrame(info, partial(_from_bgr, frame[1])))
                    if lane.settings.on_packet:  # OpenCV keeps the webcam's own packets to itself
                        jpeg = cv2.imencode(".jpg", frame[1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
                        lane.settings.on_packet(
                            VideoPacket(JPEGS, jpeg.tobytes(), True, time.time())
                        )
        finally:
            capture.release()
        raise Lost("it gives no frames")

    lane.live = True
    _reconnecting(connect, lane)


def _from_bgr(frame: Any) -> Pixels:
    return cast(Pixels, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))


def _reconnecting(connect: Callable[[FrameCounter], None], lane: Lane) -> None:
    """No open handle recovers, and a killed server looks like an end, so each try opens anew."""
    counter, failures = FrameCounter(lane), 0
    while True:
        before = counter.count
        try:
            with suppress(Ended):
                connect(counter)
            return
        except Lost as lost:
            lane.check()
            reason = str(lost)
            if isinstance(lost, Refused) and not counter.count:
                raise InputError("bad_request", reason) from None
        if not counter.count:
            message = f"no frame came ({reason}); check the address, and that the camera is on"
            lane.error = InputError("no_frames", f"{lane.name}: {message}")
            waited = time.monotonic() - lane.began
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
    while len(head) < signatures.HEAD and (piece := pipe.read(signatures.HEAD - len(head))):
        head += piece
    signatures.refuse_known(head)
    kind = signatures.kind_of(head)
    indexed = head[4:8] in (b"ftyp", b"moov", b"mdat", b"free", b"wide") and b"mvex" not in head
    whole = any(getattr(lane.options, name) for name in ("frames", "indices", "times"))
    if not head or indexed or whole or pipe.seekable() or kind not in (None, "media", "jpeg"):
        with tempfile.TemporaryDirectory(prefix="framelane-") as folder:
            with open(path := Path(folder, "pipe"), "wb") as file:
                file.write(head)
                shutil.copyfileobj(pipe, file)
            return read_file(path, threads, lane)
    lane.live = lane.settings.live
    options = {"protocol_whitelist": "none", "analyzeduration": "500000", "fpsprobesize": "0"}
    file_format, counter = None, FrameCounter(lane)
    if kind == "jpeg":
        file_format, options["probesize"] = "mjpeg", "32"
    # read1 gives what has come, where read would wait for a whole buffer.
    rest = iter(partial(getattr(pipe, "read1", pipe.read), _PIPE_BYTES), b"")
    rewound = PiecesFile(chain([head], rest))
    try:
        opened = av.open(
            rewound, "r", file_format, container_options=options, metadata_errors="ignore"
        )
        with suppress(Ended), opened as container:
            Demuxer(container, lane, counter).run()
    except av.FFmpegError as error:
        if not counter.count:
            raise signatures.unsupported(head) from None
        lane.warn(f"it breaks off after {counter.count} frames ({error.strerror})")
    if not counter.count:
        raise InputError("no_frames", "no frame of it decodes; check what writes to the pipe")
    return None
