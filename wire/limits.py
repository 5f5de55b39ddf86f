"""How much one request or one call may cost."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NoReturn

from .errors import InputError, Notice, in_units

THINNED = "thinned"


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The most that a request or call may cost. Passing one is a `too_large` error that names it.

    Attributes:
        request_bytes: The size of a request, and of each file in a tar or zip.
        frame_pixels: The pixels in one frame.
        results: The results in one reply.
        decode_bytes: What one `decode` returns, and what one tar or zip unpacks to.
        parsed_bytes: The memory that a body's JSON may take as lists and objects.
        video_frames: The frames in a video that is given as bytes, as every upload is. The default
            is four hours at 30 a second. A video that is read from a file may be of any length.
        seconds: How long the work may take, or None for no limit.
    """

    request_bytes: int = 256 * 2**20
    frame_pixels: int = 100_000_000
    results: int = 10_000
    decode_bytes: int = 4 * 2**30
    parsed_bytes: int = 64 * 2**20
    video_frames: int = 432_000
    seconds: float | None = None

    def check_frame(self, height: int, width: int) -> None:
        """Refuse a frame of this `height` and `width` if it is past `frame_pixels`."""
        if height * width > self.frame_pixels:
            self.refuse_frame(f"a frame of {width}x{height}")

    def refuse_frame(self, what: str) -> NoReturn:
        """Raise the error for a frame past `frame_pixels`. `what` names the frame."""
        raise InputError(
            "too_large",
            f"{what} is past the limit frame_pixels ({self.frame_pixels / 1e6:g} megapixels); "
            "scale it down or raise the limit",
        )

    def check_bytes(self, limit: str, count: int, what: str, advice: str) -> None:
        """Refuse something that is past one of the limits on bytes.

        Args:
            limit: The limit's name.
            count: How many bytes it is.
            what: What the message calls it.
            advice: The way out, with which the message ends.
        """
        allowed = getattr(self, limit)
        if count > allowed:
            raise InputError(
                "too_large",
                f"{what} is {in_units(count)}, past the limit {limit} ({in_units(allowed)}); "
                f"{advice}",
            )

    def check_video_frames(self, count: int) -> None:
        """Refuse a video of `count` frames if that is too many."""
        if count > self.video_frames:
            raise InputError(
                "too_large",
                f"the video has more frames than the limit video_frames ({self.video_frames}); "
                "read it from its file with stream or iter_frames, split it, or raise the limit",
            )

    def check_results(self, count: int) -> None:
        """Refuse a reply of `count` results if that is too many."""
        if count > self.results:
            raise InputError(
                "too_large",
                f"this asks for {count} results, past the limit results ({self.results}); "
                "choose fewer frames with fps or every, or ask in parts with start and end",
            )


def thinned(limit: str) -> Notice:
    """The warning that `auto_rate` used fewer frames than it wanted, because of `limit`."""
    return Notice(
        THINNED,
        f"fewer frames were answered than tracking may need, to keep within {limit}; "
        "ask in parts with start and end, as framelane predict does by itself",
    )


class Deadline:
    """The limit `seconds`, counted from when this is made."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self.began = time.monotonic()

    def check(self) -> None:
        if self._seconds is not None and time.monotonic() - self.began > self._seconds:
            raise InputError(
                "too_large",
                f"the work ran past its deadline, the limit seconds ({self._seconds:g}); "
                "choose fewer frames, use keyframes=true, or ask in parts with start and end",
            )
