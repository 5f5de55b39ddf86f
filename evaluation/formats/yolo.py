"""YOLO folders: a data.yaml, images, and for each image a text file with a line for each object."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import yaml

from ...common.errors import UserError
from ...common.label_files import parse_labels, read_labels
from ...common.text_files import read_lines
from ...common.yaml_files import read_yaml
from ...media.images.bundles import IMAGE_SUFFIXES, is_hidden, natural_key
from ...wire import InputError
from ...wire.errors import brief
from .records import DetectionDataset, ExportedFrame, LabelledImage, TrueBox

_SPLITS = ("train", "val", "valid", "validation", "test")
# A box may stick out of its image. One that goes further than this is in pixels.
_MOST_FRACTION = 1.5


def read_yolo(path: Path, root: Path | None, split: str | None) -> DetectionDataset:
    """The images of `split`, which by default is `val`. `root` stands in for the file's `path`."""
    fields = read_yaml(path)
    classes, given = _classes_in(fields, path), [key for key in _SPLITS if fields.get(key)]
    split = split or next((key for key in given if key.startswith("val")), "val")
    if not (entries := fields.get(split)):
        way = f"choose {' or '.join(given)} with --split" if given else "add `val: images/val`"
        raise UserError(f"{path} names no images as {split}; {way}")
    here = Path(os.path.abspath(path)).parent
    folders = [root] if root else [*_roots(str(fields.get("path") or ""), here), here]
    # Roboflow writes ../valid/images for a folder that lies beside the file.
    is_beside = "roboflow" in fields
    files: list[Path] = []
    for entry in map(str, entries if isinstance(entries, list) else [entries]):
        place = _find(entry.removeprefix("../") if is_beside else entry, folders)
        if place is None:
            message = f"{path} has {split}: {entry}, which is not in {folders[0]}"
            raise UserError(f"{message}; mend it, or give the dataset's folder as --root")
        files += _images_in(place, folders)
    if not files:
        raise UserError(f"there is no image in {brief(entries, 200)}, which {path} has as {split}")

    images, unlabelled, has_poses = [], 0, "kpt_shape" in fields
    for file in dict.fromkeys(Path(os.path.abspath(file)) for file in files):
        image = LabelledImage(str(file.relative_to(here) if here in file.parents else file), file)
        images.append(image)
        if (labels := _label_file(file)) is None:
            unlabelled += 1
            continue
        try:
            image.objects = _objects_in(labels, classes, has_poses)
        except (OSError, ValueError) as error:
            image.fault = str(error)
    if unlabelled == len(images):
        message = f"no image of {path} has a label file; that of {images[0].path} is"
        raise UserError(f"{message} {images[0].path.stem}.txt, in labels/ beside images/")
    notes = [f"{unlabelled} of {len(images)} images have no label file, and so show no object"]
    return DetectionDataset(classes, images, in_fractions=True, notes=notes if unlabelled else ())


def read_class_names(path: Path) -> list[str]:
    """The names in a data.yaml or in a label file, in class order."""
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return _classes_in(read_yaml(path), path) if is_yaml else read_labels(path)


def _classes_in(fields: Mapping[str, Any], path: Path) -> list[str]:
    names, count = fields.get("names"), str(fields.get("nc"))
    if isinstance(names, str) and (file := _find(names, [path.parent])):
        return read_labels(file)
    if names is None and count.isdecimal() and int(count) < 100_000:
        return [str(number) for number in range(int(count))]
    if names is None:
        raise UserError(f"{path} has no names; list its classes, as in `names: [cat, dog]`")
    try:
        return parse_labels(names)
    except ValueError as error:
        raise UserError(f"{path}: names: {error}") from None


def _roots(text: str, here: Path) -> list[Path]:
    """What `path` may mean. Ultralytics starts it from a folder of its own, named datasets."""
    text = os.path.expanduser(text.replace("\\", "/"))
    starts = (here, here.parent, here / "datasets", here.parent / "datasets", Path.cwd())
    return [start / text for start in starts if text and os.path.isdir(start / text)]


def _find(text: str, folders: Sequence[Path]) -> Path | None:
    """A file or a folder. Of a path from another machine, the longest end that exists is taken."""
    text = os.path.expanduser(text.strip().replace("\\", "/"))
    parts = PurePosixPath(text).parts
    is_foreign = text.startswith(("/", "../")) or PureWindowsPath(text).drive
    ends = [Path(*parts[first:]) for first in range(len(parts) if is_foreign else 1)]
    if parts[-1:] == ("images",) and set(parts[-2:-1]) & set(_SPLITS):
        ends = ends[: max(1, len(parts) - 1)]  # images/ alone would be those of every split
    places = (folder / end for end in ends for folder in folders)
    return next((place for place in places if os.path.exists(place)), None)


def _images_in(place: Path, folders: Sequence[Path]) -> list[Path]:
    """Those in a folder and its subfolders, or those that a text file lists."""
    if not place.is_dir():
        starts = [place.parent, *folders, Path.cwd()]
        lines = [line.strip() for _, line in read_lines(place)]
        # CVAT puts data/ before each path.
        return [
            _find(line, starts) or _find(line.removeprefix("data/"), starts) or place.parent / line
            for line in lines
        ]
    found = []
    for folder, subfolders, names in os.walk(place, followlinks=True):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        images = (name for name in names if name.lower().endswith(IMAGE_SUFFIXES))
        found += [Path(folder, name) for name in images if not is_hidden(name)]
    return sorted(found, key=lambda file: natural_key(str(file)))


def _label_file(image: Path) -> Path | None:
    """It is where the image is, but with labels/ for the last images/, or else beside it."""
    places, parts = [image], image.parts
    for at, part in enumerate(parts[:-1]):
        if part.lower() in ("images", "jpegimages"):
            places[:-1] = [Path(*parts[:at], n, *parts[at + 1 :]) for n in ("labels", "Labels")]
    files = (place.with_suffix(".txt") for place in places)
    return next((file for file in files if os.path.isfile(file)), None)


def _objects_in(file: Path, classes: Sequence[str], has_poses: bool) -> list[TrueBox]:
    objects = []
    for number, line in read_lines(file):
        try:
            objects.append(_true_box(line, classes, has_poses))
        except ValueError as error:
            raise InputError("bad_request", f"line {number} of {file} {error}") from None
    return objects


def _true_box(line: str, classes: Sequence[str], has_poses: bool) -> TrueBox:
    """A line is a class and then a box, perhaps with a score or a pose, or else an outline."""
    try:
        kind, *numbers = map(float, line.split())
        is_box = len(numbers) in (4, 5) or (has_poses and len(numbers) > 4)
        is_outline = len(numbers) >= 6 and len(numbers) % 2 == 0
        if not (is_box or is_outline) or not math.isfinite(kind + sum(numbers)):
            raise ValueError
    except ValueError:
        form = "a class number and then x, y, width and height, as in `0 0.5 0.5 0.2 0.1`"
        raise ValueError(f"is {brief(line)}, but must be {form}") from None
    if not (kind.is_integer() and 0 <= kind < len(classes)):
        raise ValueError(
            f"has class {kind:g}, but names has only those from 0 to {len(classes) - 1}"
        )
    numbers = numbers[:4] if is_box else numbers
    if max(map(abs, numbers)) > _MOST_FRACTION or (is_box and min(numbers[2:]) < 0):
        raise ValueError(f"is {brief(line)}; give the box in fractions of the image, from 0 to 1")
    xs, ys = numbers[::2], numbers[1::2]
    if is_box:
        xs, ys = ([middle - side / 2, middle + side / 2] for middle, side in (xs, ys))
    return TrueBox(classes[int(kind)], (min(xs), min(ys), max(xs), max(ys)))


def write_yolo(frames: Sequence[ExportedFrame], classes: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path in the folder. The pictures belong in images/."""
    # With no `path`, Ultralytics starts from the file's own folder, which can then be moved.
    fields = {"train": "images", "val": "images", "names": dict(enumerate(classes))}
    files = {"data.yaml": yaml.safe_dump(fields, allow_unicode=True, sort_keys=False)}
    numbers = {name: number for number, name in enumerate(classes)}
    for frame in frames:
        (height, width), lines = frame.size, []
        for box in frame.boxes:
            x1, y1, x2, y2 = box.box
            x, y = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height
            sides = f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}"
            lines.append(f"{numbers[box.label]} {x:.6f} {y:.6f} {sides}\n")
        files[f"labels/{Path(frame.picture).stem}.txt"] = "".join(lines)
    return files
