"""A running stream, as its caller sees it."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import simplejpeg

from ..common.output_files import OutputFiles
from ..drawing import Overlay
from ..drawing.notebook import InputFile, illustrate_streamed
from ..wire import InputError, Result
from .engine import StreamEngine
from .events import Outboxes, Reporter, Webhook
from .log import log
from .outputs.annotate import Annotator
from .outputs.preview import Preview
from .outputs.results_out import ResultsOut
from .outputs.run_note import RunNote
from .outputs.status import status_of


class Stream:
    """The results of cameras and files, as an iterator. `Client.stream` makes it.

    Reading starts when the first result is asked for. It ends when the sources do, at `stop`, or
    when the stream is closed or let go of. Results come in order for each source.

    Args:
        engine: The threads that read, encode and send the frames.

    Attributes:
        engine: As given. `watch` adds and stops single sources through it.
        preview_url: The address of the preview page, or None if there is none.
        files: The files that this run writes. An output that is added to them is refused if it
            is one of the sources or another output.
    """

    def __init__(self, engine: StreamEngine) -> None:
        self.engine = engine
        settings, names = engine.shared.settings, [lane.name for lane in engine.lanes]
        self.preview_url: str | None = None
        read = [lane.source.file for lane in engine.lanes if lane.source.file is not None]
        self.files = OutputFiles(read, log.info)
        self._webhook, options = None, engine.shared.options
        with ExitStack() as opened:  # if one output is refused, those before it are closed
            annotator = preview = None
            if settings.annotate is not None:
                annotator = Annotator(Path(settings.annotate), names, self.files)
                opened.callback(annotator.close)
            if settings.preview:
                preview = Preview(partial(_status, engine), options, settings.preview_port)
                opened.callback(preview.close)
                self.preview_url = preview.url
            if settings.webhook is not None:
                self._webhook = Outboxes({"webhook": Webhook(settings.webhook)})
                opened.enter_context(self._webhook)
                if not (options.lines or options.zones or settings.stages):
                    log.warning("the webhook gets only events, which come from lines or zones")
            self._outputs = opened.pop_all()
        # It holds no reference to self, so a loop that is left by break ends the threads.
        self._results = _results(engine, annotator, preview, self._webhook, self._outputs)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        return next(self._results)

    def stop(self) -> None:
        """Read no more, but go on giving the answers for what was read. Any thread, and a signal
        handler, may call it."""
        self.engine.stop()

    def close(self) -> None:
        """End at once. What has not been answered is counted as dropped."""
        self.engine.close()
        self._results.close()
        self._outputs.close()

    def summary(self) -> dict[str, Any]:
        """The counts so far: captured = answered + failed + dropped + pending.

        `sources` has them for each source, with the `summary` of its stages if it has any.
        """
        summary = self.engine.summary()
        return summary | {"receivers": self._webhook.summary()} if self._webhook else summary

    def open_results(self, path: Path, *, resume: bool = False) -> ResultsOut:
        """The file for `--out`, to which the caller writes each result. Call this before reading.

        Args:
            path: The file. It is CSV if it ends in .csv, and else JSON Lines.
            resume: Carry on from the results that are in it, and leave their frames out.
        """
        engine, output = self.engine, self.files.add(path, "--out")
        recorded = {lane.name: lane.source.recorded for lane in engine.lanes}
        for name in (name for name in recorded if resume and not recorded[name]):
            message = f"--resume is for files and folders, and {name} is read as it comes"
            raise InputError("bad_option", f"{message}; leave it out")
        note = RunNote(
            output.target, engine.recipe(), recorded, engine.sizes, engine.shared.served.identities
        )
        results = ResultsOut(output, note)
        with ExitStack() as opened:
            opened.callback(results.close)
            resumed = results.resume(recorded) if resume else {}
            opened.pop_all()
        for lane in engine.lanes:
            lane.resumed = resumed.get(lane.name)
        if resumed and engine.shared.settings.annotate:
            log.warning("the annotated video will hold only the frames that are still to do")
        return results

    def status(self) -> list[dict[str, Any]]:
        """How each source is doing now, as the terminal and the preview page show it."""
        return _status(self.engine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _status(engine: StreamEngine) -> list[dict[str, Any]]:
    return [status_of(lane) | {"found": engine.found(lane)} for lane in engine.lanes]


def _results(
    engine: StreamEngine,
    annotator: Annotator | None,
    preview: Preview | None,
    webhook: Outboxes | None,
    outputs: ExitStack,
) -> Generator[Result, None, None]:
    settings, options = engine.shared.settings, engine.shared.options
    overlays = {lane.name: Overlay(options.lines, options.zones) for lane in engine.lanes}
    reporter = Reporter(options.lines, options.zones)
    recorded = {lane.name: lane.source.recorded for lane in engine.lanes}
    videos = {name: InputFile(files[0]) for name, files in recorded.items() if len(files) == 1}
    with outputs, closing(engine.answers()) as answers:
        try:
            for answer in answers:
                result, name = answer.result, answer.result.source or ""
                if annotator:
                    overlays[name].update(result)
                    for picture in answer.pictures:
                        pixels = simplejpeg.decode_jpeg(picture.jpeg)
                        drawn = overlays[name].draw(pixels, result, picture.size)
                        annotator.show(name, picture.info.time, drawn)
                if preview and answer.pictures:
                    preview.show(result, answer.pictures[-1])
                if webhook:
                    webhook.send(reporter.messages(result))
                if result.pixels is not None and not (settings.pixels or settings.shared_pixels):
                    result = replace(result, pixels=None)  # it was kept for snapshots or crops
                if result.index < len(images := recorded.get(name, ())) and name not in videos:
                    illustrate_streamed(result, InputFile(images[result.index]), 0)
                else:
                    illustrate_streamed(result, videos.get(name))
                yield result
        finally:
            # The caller has left if any is still open, but the summary and the webhook have not.
            for answer in engine.close_stages():
                if webhook:
                    webhook.send(reporter.messages(answer.result))
