"""Frames for the serving benchmarks, from the user's videos."""

from __future__ import annotations

from pathlib import Path

import cv2
from timing import videos_in

from framelane.media import decode, probe

HD = (720, 1280)


def hd_video(folder: Path) -> Path:
    """The first 720p H.264 video of the folder."""
    for path in videos_in(folder):
        facts = probe(path)
        if (facts.height, facts.width, facts.codec) == (*HD, "h264"):
            return path
    raise SystemExit(f"this benchmark needs a 1280x720 H.264 video in {folder}")


def hd_jpegs(folder: Path, count: int) -> list[bytes]:
    frames = decode(hd_video(folder), frames=count).frames
    quality = [cv2.IMWRITE_JPEG_QUALITY, 85]
    return [cv2.imencode(".jpg", frame[:, :, ::-1], quality)[1].tobytes() for frame in frames]
