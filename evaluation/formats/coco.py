"""COCO JSON: one file of images, categories and annotations."""

from __future__ import annotations

import json
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from ...common.errors import UserError
from ...common.text_files import read_text
from ...wire import Box
from ...wire.errors import brief
from .records import DetectionDataset, ExportedFrame, LabelledImage, TrueBox

_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
_PARTS = ("images", "categories", "annotations")
_LOOKED_FOR = 100


def read_coco(path: Path, root: Path | None) -> DetectionDataset:
    """`root` is the folder of the images. Without it they are looked for near the file."""
    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}); export it again") from None
    for part in _PARTS:
        if not isinstance(stored, dict) or not isinstance(stored.get(part), list):
            message = f"{path} is not a COCO file of labels, since it has no list of {part}"
            raise UserError(f"{message}; give one with images, categories and annotations")
    names = {
        key: str(each["name"]) for key, each in _by_id(path, stored, "categories", "name").items()
    }
    entries = _by_id(path, stored, "images", "file_name")
    files = _find_images(path, root, [str(each["file_name"]) for each in entries.values()])
    images, repeats = {}, Counter[str]()
    for (key, entry), file in zip(entries.items(), files, strict=True):
        repeats[name := str(entry["file_name"])] += 1
        name += f" ({repeats[name]})" * (repeats[name] > 1)
        images[key] = LabelledImage(name, file, size=_size_in(entry))
    strays = 0
    for annotation in stored["annotations"]:
        image = images.get(_key(annotation.get("image_id"))) if type(annotation) is dict else None
        if image is None:
            strays += 1
            continue
        try:
            image.objects.append(_true_box(annotation, names))
        except ValueError as error:
            image.fault = f"its annotation {brief(annotation.get('id'))} {error}"
    # Roboflow adds a category that only stands above the others.
    used = {each.label for image in images.values() for each in image.objects}
    above = {str(each.get("supercategory")) for each in stored["categories"]} - used
    own = {str(c["name"]) for c in stored["categories"] if c["name"] == c.get("supercategory")}
    classes = [name for name in dict.fromkeys(names.values()) if name not in above - own]
    notes = [f"{strays} annotations are of no image that {path} lists, and are left out"]
    return DetectionDataset(classes, list(images.values()), notes=notes if strays else ())


def _key(number: Any) -> str:
    """The same for 7, "7" and 7.0."""
    return str(number).removesuffix(".0")


def _by_id(path: Path, stored: Any, part: str, needed: str) -> dict[str, Mapping[str, Any]]:
    """One of the file's lists, in the order of the ids."""
    entries: dict[str, Mapping[str, Any]] = {}
    for entry in stored[part]:
        if not isinstance(entry, dict) or None in (entry.get("id"), entry.get(needed)):
            message = f"{path}: {brief(entry, 100)} is among its {part}"
            raise UserError(f"{message}, each of which needs an id and a {needed}")
        if entries.setdefault(_key(entry["id"]), entry)[needed] != entry[needed]:
            raise UserError(f"{path}: two of its {part} have the id {entry['id']}; give each one")
    return {key: entries[key] for key in sorted(entries, key=lambda key: (len(key), key))}


def _size_in(entry: Mapping[str, Any]) -> tuple[int, int] | None:
    try:
        height, width = (round(float(entry[side])) for side in ("height", "width"))
    except (*_MALFORMED, OverflowError):
        return None
    return (height, width) if min(height, width) > 0 else None


def _true_box(annotation: Mapping[str, Any], names: Mapping[str, str]) -> TrueBox:
    if (label := names.get(_key(annotation.get("category_id")))) is None:
        raise ValueError(
            f"has the category_id {annotation.get('category_id')}, which is not listed"
        )
    try:
        if annotation.get("bbox"):
            x, y, width, height = map(float, annotation["bbox"])
        else:
            points = np.concatenate(annotation["segmentation"]).astype(float).reshape(-1, 2)
            (x, y), (width, height) = points.min(0).tolist(), np.ptp(points, axis=0).tolist()
        area = float(annotation.get("area") or 0)
        if not math.isfinite(x + y + width + height + area) or min(width, height) < 0:
            raise ValueError
    except _MALFORMED:
        given = brief(annotation.get("bbox"))
        raise ValueError(f"has the bbox {given}; give it as [x, y, width, height]") from None
    is_crowd = annotation.get("iscrowd") in (1, "1")
    return TrueBox(label, (x, y, x + width, y + height), is_crowd, area or None)


def _find_images(path: Path, root: Path | None, names: Sequence[str]) -> list[Path]:
    """The images' files, all in the one place that has most of them."""
    here, split = Path(os.path.abspath(path)).parent, path.stem.rpartition("_")[2]
    below = (split, f"images/{split}", path.stem, "", "images", "data")
    near = [folder / name for folder in (here, here.parent) for name in below]
    spellings = [[name.replace("\\", "/") for name in names]]
    # Some tools write the path that each image had on their own machine.
    if len(set(last := [PurePosixPath(name).name for name in spellings[0]])) == len(set(names)):
        spellings.append(last)

    def found(folder: Path, files: Sequence[str]) -> int:
        some = files[:: len(files) // _LOOKED_FOR + 1]
        return sum(os.path.isfile(folder / file) for file in some)

    places = [(folder, files) for files in spellings for folder in ([root] if root else near)]
    folder, files = max(places, key=lambda place: found(*place))
    if names and not found(folder, files):
        message = f"the images of {path}, such as {brief(names[0], 100)}, are not"
        where = f"in {root}" if root else "beside it or in a folder named images"
        raise UserError(f"{message} {where}; give their folder as --root")
    return [folder / file for file in files]


def write_coco(frames: Sequence[ExportedFrame], classes: Sequence[str]) -> str:
    """Ids count from 1, since pycocotools takes 0 for no match."""
    categories = {name: number for number, name in enumerate(classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for number, frame in enumerate(frames, 1):
        size = {"height": frame.size[0], "width": frame.size[1]}
        images.append({"id": number, "file_name": frame.picture, **size, "frame": frame.index})
        for box in frame.boxes:
            ids = {"id": len(annotations) + 1, "image_id": number}
            annotations.append(ids | {"category_id": categories[box.label]} | _annotation(box))
    listed = [{"id": number, "name": name} for name, number in categories.items()]
    stored = {"images": images, "categories": listed, "annotations": annotations}
    return json.dumps({"info": {"description": "Model-labelled"}, "licenses": [], **stored}) + "\n"


def _annotation(box: Box) -> dict[str, Any]:
    x1, y1, x2, y2 = box.box
    outlines = [outline for outline in box.polygons or () if len(outline) >= 3]
    masked = sum(cv2.contourArea(np.array(outline, np.float32)) for outline in outlines)
    fields: dict[str, Any] = {
        "bbox": [x1, y1, round(x2 - x1, 4), round(y2 - y1, 4)],
        "area": round(masked or (x2 - x1) * (y2 - y1), 4),
        "iscrowd": 0,
        "segmentation": [[each for point in outline for each in point] for outline in outlines],
        "score": box.score,
    }
    if box.keypoints:
        points = [(x, y, 2) if score >= 0.5 else (0, 0, 0) for x, y, score in box.keypoints]
        fields["keypoints"] = [each for point in points for each in point]
        fields["num_keypoints"] = sum(point[2] > 0 for point in points)
    return fields if box.id is None else fields | {"track_id": box.id}
