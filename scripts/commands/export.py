"""framelane export."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ...analysis.replay import filtered
from ...client.outputs.predictions import read_predictions
from ...common.console import note, say
from ...common.errors import UserError
from ...common.output_files import OutputFiles
from ...evaluation.export import Format, StoredSource, write_dataset
from ...evaluation.formats.yolo import read_class_names
from ...wire import Options, Prediction
from ...wire.errors import brief
from ..flags import FrameSize, StoredResults, existing_file, frame_size, with_options

_OFFERED = ("classes", "threshold")


@with_options(only=_OFFERED)
def export(
    file: StoredResults,
    *,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="What to write")],
    out: Annotated[
        Path, typer.Option(help="A new folder, or a .json file for coco, or a .txt file for mot")
    ],
    video: Annotated[
        Path | None,
        typer.Option(help="The video or folder of images, to write the pictures too", exists=True),
    ] = None,
    pick: Annotated[
        int | None,
        typer.Option(min=1, help="Only this many frames, where a track has a gap or flickers"),
    ] = None,
    labels: Annotated[
        Path | None, existing_file("A label file or data.yaml that gives the classes' numbers")
    ] = None,
    source: Annotated[str | None, typer.Option(help="One of the sources of a stream")] = None,
    size: FrameSize = None,
    options: Options,
) -> None:
    """Write a detector's stored results as a COCO, YOLO or MOT dataset."""
    stored = read_predictions(file)
    if source is None and video and len(stored) > 1:
        named = [name for name in stored if name and Path(name).resolve() == video.resolve()]
        source = named[0] if named else None
    if source is not None and source in stored:
        stored = {source: stored[source]}
    elif source is not None or (len(stored) > 1 and (video or form == Format.MOT)):
        names = [name for name in stored if name]
        way = f"choose one of {brief(names, 200)} with --source" if names else "leave --source out"
        raise UserError(f"it is not clear which source of {file} to export; {way}")
    sources = []
    for name, prediction in stored.items():
        if sides := frame_size(size):
            height, width = sides
            given = replace(prediction.source, height=height, width=width)
            prediction = replace(prediction, source=given)
        elif not video and not (form == Format.MOT and out.suffix.lower() == ".txt"):
            _check_size(prediction, file, form)
        title = video.resolve().name if video else name or prediction.source.name or file.stem
        results = [filtered(result, options) for result in prediction.results]
        sources.append(StoredSource(title, replace(prediction, results=results), video))
    outputs = OutputFiles(filter(None, [file, video, labels]), note)
    classes = read_class_names(labels) if labels else None
    frames = write_dataset(sources, form, out, outputs, classes=classes, pick=pick)
    counts = f"{sum(len(frame.boxes) for frame in frames)} boxes on {len(frames)} frames"
    say(f"{counts} are in {out}" + ("" if video else "; add --video for their pictures"))


def _check_size(prediction: Prediction, file: Path, form: Format) -> None:
    facts, way = prediction.source, "give --video, or their size as in --size 1280x720"
    if not (facts.width and facts.height):
        raise UserError(f"{file} does not say how large its frames were; {way}")
    if facts.kind != "video" and facts.frames > 1:
        message = f"{file} is of images, and has only the first one's size"
        if form == Format.YOLO:  # its boxes are fractions of that
            raise UserError(f"{message}; {way}")
        note(f"warning: {message}, which is written for them all; give their folder as --video")
