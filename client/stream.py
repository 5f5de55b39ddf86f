"""A running stream, as its caller sees it."""

from __future__ import annotations

import logging
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import simplejpeg

from ..wire import Result
from .engine import StreamEngine
from .outputs.annotate import Annotator
from .outputs.drawing import Overlay
from .outputs.preview import Preview
from .outputs.saving import OutputFiles
from .outputs.status import status_of
from .outputs.terminal import printable_record

log = logging.getLogger("framelane.client")
# Its warnings quote file names and the server, and by default they go to the terminal.
log.addFilter(printable_record)


class Stream:
    """The results of cameras and files, as an iterator. `Client.stream` makes it.

    Reading starts when the first result is asked for. It ends when the sources do, at `stop`, or
    when the stream is closed or let go of. Results come in order for each source.

    Args:
        engine: The threads that read, encode and send the frames.

    Attributes:
        preview_url: The address of the preview page, or None if there is none.
        files: The files that this run writes. An output that is added to them is refused if it
            is one of the sources or another output.
    """

    def __init__(self, engine: StreamEngine) -> None:
        self._engine = engine
        settings, names = engine.shared.settings, [lane.name for lane in engine.lanes]
        self.preview_url: str | None = None
        self._outputs = ExitStack()
        read = [source.file for source in engine.sources.values() if source.file is not None]
        self.files = OutputFiles(read, log.info)
        screens: list[Annotator | Preview] = []
        if settings.annotate is not None:
            annotator = Annotator(Path(settings.annotate), names, self.files)
            screens.append(self._outputs.enter_context(closing(annotator)))
        if settings.preview:
            preview = Preview(engine.lanes, settings.preview_port)
            screens.append(self._outputs.enter_context(closing(preview)))
            self.preview_url = preview.url
        # It holds no reference to self, so a loop that is left by break ends the threads.
        self._results = _results(engine, screens, self._outputs)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        return next(self._results)

    def stop(self) -> None:
        """Read no more, but go on giving the answers for what was read. Any thread, and a signal
        handler, may call it."""
        shared = self._engine.shared
        shared.reads_until = min(shared.reads_until, time.monotonic())

    def close(self) -> None:
        """End at once. What has not been answered is counted as dropped."""
        self._engine.close()
        self._results.close()
        self._outputs.close()

    def summary(self) -> dict[str, Any]:
        """The counts so far: captured = answered + failed + dropped + pending.

        `sources` has them for each source, with the `summary` of its stages if it has any.
        """
        return self._engine.summary()

    def status(self) -> list[dict[str, Any]]:
        """How each source is doing now, as the terminal and the preview page show it."""
        engine = self._engine
        return [status_of(lane) | {"found": engine.found(lane)} for lane in engine.lanes]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _results(
    engine: StreamEngine, screens: Sequence[Annotator | Preview], outputs: ExitStack
) -> Generator[Result, None, None]:
    options = engine.shared.options
    overlays = {lane.name: Overlay(options.lines, options.zones) for lane in engine.lanes}
    with outputs, closing(engine.answers()) as answers:
        try:
            for answer in answers:
                result, name = answer.result, answer.result.source or ""
                if screens:
                    overlays[name].update(result)
                for picture in answer.pictures:
                    pixels = simplejpeg.decode_jpeg(picture.jpeg)
                    drawn = overlays[name].draw(pixels, result, picture.size)
                    for screen in screens:
                        screen.show(name, picture.mark.time, drawn)
                yield result
        finally:
            engine.close_stages()  # a caller who has left still gets a summary with nothing open
