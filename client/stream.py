"""A running stream, as its caller sees it."""

from __future__ import annotations

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from ..wire import Result
from .engine import StreamEngine
from .outputs.annotate import Annotator
from .outputs.drawing import draw_answer
from .outputs.preview import Preview
from .outputs.saving import OutputFiles
from .outputs.terminal import printable_record

log = logging.getLogger("framelane.client")
# Its warnings quote file names and the server, and by default they go to the terminal.
log.addFilter(printable_record)


class Stream:
    """An iterator of results. Reading starts at the first one asked for, and ends when the sources
    do, or at `stop`, or when this is closed or let go of.

    `preview_url` is the address of the preview page, if there is one.
    """

    def __init__(self, engine: StreamEngine) -> None:
        self._engine = engine
        settings, names = engine.shared.settings, [lane.name for lane in engine.lanes]
        self.preview_url: str | None = None
        self._outputs = ExitStack()
        self._files = OutputFiles(_files_read(engine), log.info)
        screens: list[Annotator | Preview] = []
        if settings.annotate is not None:
            annotator = Annotator(Path(settings.annotate), names, self._files)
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
        """The counts so far: captured = answered + failed + dropped + pending."""
        return self._engine.summary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _files_read(engine: StreamEngine) -> Iterator[Path | int]:
    """The paths and descriptors that the sources' readers were given. A name may be neither."""
    for read in engine._reads:
        for given in getattr(read, "args", ()):
            if isinstance(given, Path):
                yield given
            elif hasattr(given, "fileno"):
                with suppress(OSError, ValueError):  # a file in memory has none
                    yield given.fileno()


def _results(
    engine: StreamEngine, screens: Sequence[Annotator | Preview], outputs: ExitStack
) -> Generator[Result, None, None]:
    with outputs, closing(engine.answers()) as answers:
        for answer in answers:
            for picture in answer.pictures:
                drawn = draw_answer(picture, answer.result)
                for screen in screens:
                    screen.show(answer.result.source or "", picture.mark.time, drawn)
            yield answer.result
