"""Turning a detector's stored results into a dataset, to be corrected and trained on."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from ..client.http.bodies import to_body
from ..common.console import note, progress_bar
from ..common.errors import UserError
from ..common.output_files import OutputFiles, naming
from ..media.decoding import opened
from ..media.images.bundles import is_hidden, natural_key
from ..media.images.decoding import resize
from ..media.images.encoding import to_jpeg
from ..media.reader import Frame, Reader, Sizing
from ..wire import Prediction, Result
from ..wire.errors import brief
from .formats import coco, mot, yolo
from .formats.records import ExportedFrame
from .picking import doubtful_frames


class Format(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    MOT = "mot"


# With this ending, --out is the file of labels itself, and otherwise a folder.
_FILE_SUFFIXES = {Format.COCO: ".json", Format.MOT: ".txt"}
_PICTURE_FOLDERS = {Format.COCO: "images", Format.YOLO: "images", Format.MOT: "img1"}


@dataclass(frozen=True, slots=True)
class StoredSource:
    """One source's results, with the name that its pictures go by, and perhaps its video."""

    name: str
    prediction: Prediction
    video: Path | None = None


def write_dataset(
    sources: Sequence[StoredSource],
    form: Format,
    out: Path,
    outputs: OutputFiles,
    *,
    classes: Sequence[str] | None = None,
    pick: int | None = None,
) -> list[ExportedFrame]:
    """Write the dataset, all of it or none, and return its frames.

    Args:
        sources: What to export.
        form: The format.
        out: A new or empty folder, or the file of labels.
        outputs: Knows the files that must not be written over.
        classes: The classes in the order of their numbers. By default they are those found.
        pick: Export only so many frames, those most worth labelling.
    """
    is_file = out.suffix.lower() == _FILE_SUFFIXES.get(form)
    folder = _checked_folder(out, form, is_file)
    found = {box.label for s in sources for r in s.prediction.results for box in r.boxes or ()}
    classes = classes or sorted(found, key=natural_key)
    if unknown := sorted(found - set(classes)):
        message = f"--labels lacks {brief(unknown, 200)}, which the results have"
        raise UserError(f"{message}; add them, or leave them out with --classes")
    chosen = _chosen_results(sources, pick)

    folder.mkdir(parents=True, exist_ok=True)
    file = outputs.add(out, "--out") if is_file else None
    with naming(out), tempfile.TemporaryDirectory(prefix=".framelane-", dir=folder) as name:
        draft, frames = Path(name), list[ExportedFrame]()
        for source, stem, results in zip(sources, _stems(sources), chosen, strict=True):
            frames += _frames(source, results, None if form == Format.MOT else stem, form, draft)
        if form == Format.COCO:
            texts = {"annotations.json": coco.write_coco(frames, classes)}
        elif form == Format.YOLO:
            texts = yolo.write_yolo(frames, classes)
        elif is_file:
            texts = {out.name: mot.write_tracks(frames)}
        else:
            whole = sources[0].prediction.source
            texts = mot.write_sequence(frames, classes, _stems(sources)[0], whole)
        for path, text in texts.items() if file is None else ():
            (draft / path).parent.mkdir(exist_ok=True)
            (draft / path).write_text(text, "utf-8", "backslashreplace")
        _move(draft, folder)
    if file:
        file.write("".join(texts.values()).encode())
    return frames


def _checked_folder(out: Path, form: Format, is_file: bool) -> Path:
    if is_file:
        return out.parent
    if (
        out.suffix.lower() in (".json", ".txt", ".yaml", ".yml", ".csv", ".zip")
        and not out.is_dir()
    ):
        or_file = f", or a name that ends in {_FILE_SUFFIXES[form]}" if form != Format.YOLO else ""
        raise UserError(f"--out {out} cannot hold --format {form}; give a folder{or_file}")
    if os.path.lexists(out) and not (out.is_dir() and all(map(is_hidden, os.listdir(out)))):
        raise UserError(f"--out {out} is there already, and is left alone; give a new folder")
    return out


def _chosen_results(sources: Sequence[StoredSource], pick: int | None) -> list[list[Result]]:
    """For each source, one result for each frame that is exported, in the order of the frames."""
    answered = [
        {result.index: result for result in source.prediction.results if result.boxes is not None}
        for source in sources
    ]
    if not any(answered):
        raise UserError("these results have no boxes; export takes the results of a detector")
    # A frame that failed would pass for one that shows nothing.
    if failed := sum(bool(r.error) for source in sources for r in source.prediction.results):
        note(f"warning: {failed} frames have an error in place of an answer, and are left out")
    if pick:
        doubtful = [
            (-doubts, rank, number, index)
            for number, source in enumerate(sources)
            for rank, (index, doubts) in enumerate(doubtful_frames(source.prediction))
        ]
        if not doubtful:
            raise UserError("no track has a gap or a label that flickers; leave --pick out")
        picked = {(number, index) for _, _, number, index in sorted(doubtful)[:pick]}
        answered = [
            {index: result for index, result in own.items() if (number, index) in picked}
            for number, own in enumerate(answered)
        ]
    return [[own[index] for index in sorted(own)] for own in answered]


def _stems(sources: Sequence[StoredSource]) -> list[str]:
    """What each source's pictures are named after. It is safe in a file's name, and its own."""
    stems = [re.sub(r"[^\w-]+", "_", Path(source.name).stem)[:80] for source in sources]
    is_unique = len({stem.casefold() for stem in stems}) == len(stems)
    return stems if is_unique else [f"{stem}-{number}" for number, stem in enumerate(stems, 1)]


def _frames(
    source: StoredSource, results: Sequence[Result], stem: str | None, form: Format, draft: Path
) -> Iterator[ExportedFrame]:
    """A source's frames. With a video, their pictures are written into `draft` meanwhile."""
    facts = source.prediction.source
    frames = [
        ExportedFrame(
            mot.picture_name(result.index) if stem is None else f"{stem}_{result.index:06}.jpg",
            result.index,
            (facts.height or 0, facts.width or 0),
            result.boxes or (),
        )
        for result in results
    ]
    if source.video is None:
        yield from frames
        return
    (pictures := draft / _PICTURE_FOLDERS[form]).mkdir(exist_ok=True)
    with ExitStack() as stack:
        reader = stack.enter_context(opened(to_body(source.video), None, None))
        decoded = stack.enter_context(
            closing(reader.read(_positions(source, results, reader), Sizing()))
        )
        bars = stack.enter_context(progress_bar())
        for frame, picture in bars.track(zip(frames, decoded, strict=True), len(frames)):
            if not isinstance(picture, Frame):
                raise _other_video(source, f"its frame {frame.index} does not decode")
            # Boxes are in pixels of the region, which a video that changes size keeps throughout.
            size = picture.source_size
            pixels = resize(picture.pixels, size)
            (pictures / frame.picture).write_bytes(to_jpeg(pixels, 95))
            yield replace(frame, size=size)


def _positions(source: StoredSource, results: Sequence[Result], reader: Reader) -> list[int]:
    """Where the results' frames are in the video, which must be the one that was answered."""
    then, now, times = source.prediction.source, reader.source, reader.timeline.times
    if then.width and (then.width, then.height) != (now.width, now.height):
        sizes = f"it is {now.width}x{now.height}, and they are of {then.width}x{then.height}"
        raise _other_video(source, sizes)
    # Only a whole reply, which names its model, knows how many frames there were.
    if source.prediction.model and then.frames != now.frames:
        raise _other_video(source, f"it has {now.frames} frames, and they are of {then.frames}")
    positions = {index: position for position, index in enumerate(reader.timeline.indices)}
    for result in results:
        if result.index not in positions:
            raise _other_video(source, f"it has no frame {result.index}")
        time = times[positions[result.index]] if times else None
        if time is not None and result.time is not None and abs(time - result.time) > 0.002:
            reason = f"its frame {result.index} is at {time:g} s, and theirs at {result.time:g} s"
            raise _other_video(source, reason)
    return [positions[result.index] for result in results]


def _other_video(source: StoredSource, reason: str) -> UserError:
    message = f"{source.video} does not fit the results: {reason}"
    return UserError(f"{message}; give the video that the model was given")


def _move(draft: Path, folder: Path) -> None:
    """Move a draft's files into `folder`. A picture that is there must be the same."""
    moves = {file: folder / file.relative_to(draft) for file in draft.rglob("*") if file.is_file()}
    for file, target in moves.items():
        if os.path.lexists(target) and not filecmp.cmp(file, target, shallow=False):
            raise UserError(f"{target} is there already, and is left alone; choose another --out")
    for file, target in moves.items():
        if not os.path.lexists(target):
            target.parent.mkdir(exist_ok=True)
            shutil.move(file, target)
