"""Small pictures and videos, made in memory."""

import io
import os
import shlex
import subprocess
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

PATCH = (200, 50, 50)


def numbered(n, size=(128, 192)):
    """An RGB frame with `n` (0 to 255) along the top, and a patch of PATCH at the bottom left.

    The number is eight blocks, the lowest bit on the left. A bar moves with it, so that encoders
    have motion to predict.
    """
    height, width = size
    frame = np.full((height, width, 3), 90, np.uint8)
    for bit in range(8):
        level = 235 if n >> bit & 1 else 20
        frame[: height // 4, width * bit // 8 : width * (bit + 1) // 8] = level
    left = 3 * n % width
    frame[height * 3 // 8 : height // 2, left : left + width // 8] = (60, 160, 200)
    frame[height * 5 // 8 :, : width // 4] = PATCH
    return frame


def number_on(frame):
    height, width = frame.shape[:2]
    blocks = [frame[height // 8, width * (2 * bit + 1) // 16].mean() for bit in range(8)]
    return sum(1 << bit for bit, level in enumerate(blocks) if level > 110)


def patch_on(frame):
    height, width = frame.shape[:2]
    return frame[height * 13 // 16, width // 8].astype(int)


def jpeg(frame, quality=90):
    bgr = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def png(frame):
    bgr = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", bgr)[1].tobytes()


def encode_video(
    frames, *, rate=10, codec="libx264", format="mp4", pix_fmt="yuv420p", **codec_options
):
    """RGB frames as a video file. Options go to the encoder: `g=5` is a keyframe in every 5."""
    frames = list(frames)
    file = io.BytesIO()
    options = {name: str(value) for name, value in codec_options.items()}
    if codec == "libx265":
        quiet = "log-level=error:pools=none:frame-threads=1"
        options["x265-params"] = ":".join(filter(None, [quiet, options.get("x265-params")]))
    with av.open(file, "w", format=format) as container:
        stream = container.add_stream(codec, rate=Fraction(rate), options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.thread_count = pix_fmt, 1
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    # Run as root, SVT-AV1 gives its caller real-time priority, which would starve all other work.
    if codec == "libsvtav1":
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return file.getvalue()


def numbered_video(count=30, size=(128, 192), **settings):
    """A video in which frame n shows the number n. Settings are those of `encode_video`."""
    return encode_video((numbered(n, size) for n in range(count)), **settings)


def ffmpeg(arguments, name, source=None):
    """The file `name` that the ffmpeg command writes. `source` is a file's bytes, or RGB frames.

    Frames come at 10 a second, and are 30 numbered ones unless given.
    """
    with tempfile.TemporaryDirectory() as folder:
        before = []
        if not isinstance(source, bytes):
            frames = np.stack(source or [numbered(n) for n in range(30)])
            size = f"{frames.shape[2]}x{frames.shape[1]}"
            before = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", "10"]
            source = frames.tobytes()
        Path(folder, "in").write_bytes(source)
        early, _, late = arguments.rpartition("INPUT")
        command = ["ffmpeg", "-v", "error", "-nostdin", *before, *shlex.split(early), "-i", "in"]
        command += [*shlex.split(late), "-threads", "1", name]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Path(folder, name).read_bytes()


def remux(data, format, edit=list, size=None, **muxer_options):
    """The first video stream in another container. `edit` may change the list of its packets.

    `size` is the (height, width) that the container states, if not the true one.
    """
    file = io.BytesIO()
    # Opening decodes unless no codec is allowed, and a file given a false size may be huge.
    options = {"codec_whitelist": "none"} if size else {}
    source = av.open(io.BytesIO(data), container_options=options)
    with source, av.open(file, "w", format, muxer_options) as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        if size:
            stream.height, stream.width = size
        for packet in edit([packet for packet in source.demux(video=0) if packet.size]):
            packet.stream = stream
            target.mux(packet)
    return file.getvalue()
