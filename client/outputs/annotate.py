"""Writing annotated frames as video, one file for each source."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
from av.video.stream import VideoStream

from ...common.output_files import OutputFile, OutputFiles, head_of, naming
from ...media.images.decoding import resize
from ...wire import InputError
from ...wire.batch import Pixels

_TICK = Fraction(1, 1000)
_UNTIMED_STEP = 100  # ticks from one image to the next
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv")
MARK = "Annotated by Framelane"


def video_paths(path: Path, count: int) -> list[Path]:
    """out.mp4 for one source, and out-1.mp4, out-2.mp4 and so on for several."""
    return [path] if count == 1 else [path.with_stem(f"{path.stem}-{n + 1}") for n in range(count)]


def _is_annotated(path: Path) -> bool:
    return MARK.encode() in head_of(path)


class Annotator:
    """The annotated videos of the sources called `names`. Each begins with its first frame."""

    def __init__(self, path: Path, names: Sequence[str], outputs: OutputFiles) -> None:
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            message = f"annotate is {path}, but must end in one of {', '.join(VIDEO_SUFFIXES)}"
            raise InputError("bad_option", message)
        self._files = {
            name: outputs.add(written, "annotate", is_own=_is_annotated)
            for name, written in zip(names, video_paths(path, len(names)), strict=True)
        }
        self._videos: dict[str, _Video] = {}
        self._open = ExitStack()

    def show(self, name: str, time: float | None, pixels: Pixels) -> None:
        with naming(self._files[name].path):
            if name not in self._videos:
                self._videos[name] = _Video(self._files[name], pixels)
                self._open.callback(self._videos[name].close)
            self._videos[name].add(time, pixels)

    def close(self) -> None:
        self._open.close()


class _Video:
    """Frames keep their times, so the video plays at the source's speed whatever was dropped."""

    def __init__(self, file: OutputFile, first: Pixels) -> None:
        self._path = file.path
        if not file.is_stream:
            file.write(b"")
        # Fragments keep the file playable after a power cut, and its index out of memory.
        options = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
        self._container = av.open(f"file:{file.path}", "w", container_options=options)
        self._container.metadata["comment"] = MARK
        codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
        tuning = {"preset": "veryfast", "tune": "zerolatency", "g": "60"}
        stream = cast(VideoStream, self._container.add_stream(codec, 30, tuning))
        stream.height, stream.width = (side + side % 2 for side in first.shape[:2])
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _TICK
        self._stream = stream
        self._origin: float | None = None
        self._last = -_UNTIMED_STEP

    def add(self, time: float | None, pixels: Pixels) -> None:
        if time is None:
            self._last += _UNTIMED_STEP
        else:
            self._origin = time if self._origin is None else self._origin
            self._last = max(round((time - self._origin) / _TICK), self._last + 1)
        pixels = resize(pixels, (self._stream.height, self._stream.width))
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts, frame.time_base = self._last, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with naming(self._path), self._container:
            self._container.mux(self._stream.encode())
