"""Drawing a whole reply on the video or images that it is for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ...common.output_files import OutputFiles
from ...drawing import Overlay
from ...media.decoding import opened
from ...media.reader import Frame, Reader, Sizing
from ...wire import InputError, Options, Prediction, Result
from ...wire.batch import Pixels
from .annotate import MARK, VIDEO_SUFFIXES, Annotator, video_paths
from .images import IMAGE_FORMATS, ImageFile


class ReplyAnnotator:
    """The output of `predict --annotate`: one video, or an image for each answered frame.

    Make it before the request is sent, so that a wrong path is found before the work is done.

    Args:
        path: The file. Several images are numbered, as out-1.jpg, out-2.jpg and so on.
        outputs: The run's other outputs and its sources.
    """

    def __init__(self, path: Path, outputs: OutputFiles) -> None:
        self._path, self._outputs = path, outputs
        self._video = None
        if path.suffix.lower() in IMAGE_FORMATS:
            self._image = ImageFile(path, "annotate", MARK, outputs)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            self._video = Annotator(path, [""], outputs)
        else:
            endings = ", ".join([*VIDEO_SUFFIXES, *IMAGE_FORMATS])
            raise InputError("bad_option", f"annotate is {path}, but must end in one of {endings}")

    def write(self, body: bytes | Path, prediction: Prediction, options: Options) -> None:
        """Draw `prediction`, and the shapes in `options`, on the answered frames of `body`."""
        with opened(body, None, None) as reader:
            answers = _answers(reader, prediction)
            drawn = _drawn(reader, answers, Overlay(options.lines, options.zones))
            if self._video:
                with closing(self._video):
                    for _, time, pixels in drawn:
                        self._video.show("", time, pixels)
                return
            files = [self._image]
            if len(answers) > 1:
                paths = video_paths(self._path, len(answers))
                files = [ImageFile(path, "annotate", MARK, self._outputs) for path in paths]
            for number, _, pixels in drawn:
                files[number].write(pixels)


def _answers(reader: Reader, prediction: Prediction) -> dict[int, list[Result]]:
    """The results by the positions of their frames, in order. A clip has several frames."""
    positions = {index: position for position, index in enumerate(reader.timeline.indices)}
    answers: dict[int, list[Result]] = {}
    for result in sorted(prediction.results, key=lambda result: result.index):
        for index in result.indices or [result.index]:
            if index in positions:
                answers.setdefault(positions[index], []).append(result)
    return dict(sorted(answers.items()))


def _drawn(
    reader: Reader, answers: dict[int, list[Result]], overlay: Overlay
) -> Iterator[tuple[int, float | None, Pixels]]:
    """Each frame that decodes, with its number among the answered ones and its time."""
    with closing(reader.read(list(answers), Sizing())) as frames:
        for number, (frame, results) in enumerate(zip(frames, answers.values(), strict=True)):
            for result in results:
                overlay.update(result)
            if isinstance(frame, Frame):
                yield number, frame.time, overlay.draw(frame.pixels, results[-1], frame.source_size)
