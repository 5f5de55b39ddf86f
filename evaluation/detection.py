"""A detector's mAP on labelled images."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..client.jobs.runner import JobModel
from ..common.console import note
from ..common.errors import UserError
from ..wire import InputError, Options
from ..wire.errors import brief
from .box_metrics import MOST_BOXES, ScoredImage, measure
from .formats.coco import read_coco
from .formats.records import DetectionDataset, LabelledImage
from .formats.yolo import read_yolo
from .matching import Matching, is_unnamed, match_labels
from .results_file import Record, ResultsFile, digest
from .settings import EvalSettings

SUFFIXES = (".json", ".yaml", ".yml")
# mAP goes by the whole curve of precision and recall, so it needs the unsure boxes too.
_ALL_BOXES = Options(threshold=0.001, top_k=1000)
# Where a dataset's folder has its labels, as Ultralytics, Roboflow, CVAT and others lay it out.
_USUAL_FILES = ("data.yaml", "*.yaml", "*.yml", "*.json", "valid/*.json", "annotations/*.json")


def evaluate_detector(model: JobModel, settings: EvalSettings) -> dict[str, Any]:
    """Write the results, and return the summary."""
    description = model.description
    if description.task != "detect" and "track" not in description.options:
        message = f"{model.name} has the task {description.task}, so it gives no boxes"
        raise UserError(f"{message}; COCO and YOLO datasets are for a detector")
    dataset = _read_dataset(model.name, settings)
    if not any(image.objects for image in dataset.images):
        faults = (f"{image.name}: {image.fault}" for image in dataset.images if image.fault)
        cause = next(faults, "give a dataset whose images are labelled")
        raise UserError(f"{settings.dataset[0]} has no box that can be used; {cause}")
    matching = _match_classes(dataset.classes, description.labels, settings.class_names())
    counts = Counter(each.label for image in dataset.images for each in image.objects)
    unmatched = [name for name in dataset.classes if name in matching.faults and counts[name]]
    for remark in (*dataset.notes, *matching.notes):
        note(remark)
    for name in unmatched:
        note(f"warning: {counts[name]} objects count as missed: {matching.faults[name]}")

    options = settings.options.over(_ALL_BOXES)
    results = ResultsFile(model, replace(settings, options=options))
    # The boxes depend on the image alone, so they hold when its labels are mended.
    kept = {
        image.name: record
        for image in dataset.images
        if (record := None if settings.fresh else results.earlier.get(image.name))
        and record["stamp"] == _stamp(image)
        and record.keys() >= {"size", "boxes"}
        and not _fault_of(image, record["size"])
    }
    waiting = (({"sample": i.name}, i) for i in dataset.images if i.name not in kept)
    ask = partial(_ask, model, options)
    records = {r["sample"]: r for r in results.complete(kept, waiting, ask, len(dataset.images))}

    failures = [record for record in records.values() if "error" in record]
    summary = {"model": model.name, "samples": len(records), "failed": len(failures)}
    if len(failures) < len(records):
        summary |= _figures(dataset, records, matching, options.threshold or 0)
    facts = {"unmatched": unmatched, "failures": failures, "resumed": len(kept)}
    return summary | facts | {"results": str(results.path)}


def _read_dataset(model: str, settings: EvalSettings) -> DetectionDataset:
    if len(settings.dataset) > 1:
        raise UserError("a detector is evaluated on one COCO file or one data.yaml; give only one")
    path = Path(settings.dataset[0])
    path.stat()
    if path.is_dir():
        found = (sorted(path.glob(pattern)) for pattern in _USUAL_FILES)
        files = next(filter(None, ([f for f in fs if f.name[0] != "."] for fs in found)), [])
        if len(files) > 1:
            raise UserError(f"{path} holds {brief([f.name for f in files], 200)}; give one of them")
        path = files[0] if files else path
    if path.suffix.lower() not in SUFFIXES:
        message = f"{model} is a detector, so it gives no class scores, and {path} has no boxes"
        raise UserError(f"{message}; give a COCO .json file, or a YOLO dataset's data.yaml")
    if path.suffix.lower() != ".json":
        return read_yolo(path, settings.root, settings.split)
    if settings.split:
        raise UserError("--split is for a data.yaml; give the COCO file of that split instead")
    return read_coco(path, settings.root)


def _match_classes(
    classes: Sequence[str], labels: Sequence[str] | None, names: Sequence[str] | None
) -> Matching:
    """A model with no labels answers with class numbers."""
    labels = labels or [str(number) for number in range(len(names or classes))]
    if names is None and is_unnamed(labels) and len(labels) == len(classes):
        remark = "the model has no class names, so its classes are the dataset's, in that order"
        if set(classes) != set(labels):
            return Matching(dict(zip(classes, labels, strict=True)), notes=[remark])
    return match_labels(classes, labels, names)


def _stamp(image: LabelledImage) -> str:
    status = os.stat(image.path) if os.path.isfile(image.path) else None
    return digest([str(image.path), status and (status.st_size, status.st_mtime_ns)])


def _fault_of(image: LabelledImage, size: Sequence[int] | None = None) -> str | None:
    """Why its labels cannot be used. `size` is that of the picture as the model sees it."""
    if image.fault or not size or image.size in (None, tuple(size)):
        return image.fault
    assert image.size
    sizes = f"it is {size[1]}x{size[0]}, but was labelled at {image.size[1]}x{image.size[0]}"
    if image.size == (size[1], size[0]):
        return f"{sizes}, perhaps without its EXIF orientation; save it as it was labelled"
    return f"{sizes}; use the picture that was labelled"


def _ask(model: JobModel, options: Options, image: LabelledImage) -> Record:
    if image.fault:
        raise InputError("bad_request", image.fault)
    before, reply = _stamp(image), model.predict(image.path, options)
    result, size = reply.results[0], [reply.source.height or 1, reply.source.width or 1]
    if result.error:
        raise InputError.from_notice(result.error)
    if fault := _fault_of(image, size):
        raise InputError("bad_request", fault)
    boxes, counts = [], Counter[str]()
    for box in sorted(result.boxes or (), key=lambda box: -box.score):
        counts[box.label] += 1
        if counts[box.label] <= MOST_BOXES:
            boxes.append([box.label, box.score, *box.box])
    return {"size": size, "boxes": boxes, "stamp": before}


def _figures(
    dataset: DetectionDataset, records: Mapping[str, Record], matching: Matching, least: float
) -> dict[str, Any]:
    # Classes that are one to the model, such as Car and car, go by the first of their names.
    by_label = {matching.targets[n]: n for n in reversed(dataset.classes) if n in matching.targets}
    names = {name: by_label.get(matching.targets.get(name, ""), name) for name in dataset.classes}
    scored, most = [], 0
    for image in dataset.images:
        if "error" in (record := records[image.name]):
            continue
        height, width = record["size"] if dataset.in_fractions else (1, 1)
        true = []
        for each in image.objects:
            x1, y1, x2, y2 = each.box
            box = (x1 * width, y1 * height, x2 * width, y2 * height)
            true.append(replace(each, label=names[each.label], box=box))
        most = max([most, *Counter(each.label for each in true).values()])
        boxes = [box for box in record["boxes"] if box[0] in by_label]
        scored.append(ScoredImage(true, [(by_label[box[0]], box[1], box[2:]) for box in boxes]))
    if most > MOST_BOXES:
        message = f"an image has {most} objects of one class"
        note(f"warning: {message}, and COCO's mAP looks at only the best {MOST_BOXES} boxes")
    whole, by_class = measure(scored, list(dict.fromkeys(names.values())), least)
    classes = {
        name: {"label": matching.targets.get(name), **figures}
        for name, figures in by_class.items()
        if figures["objects"]
    }
    known = [figures["map"] for figures in classes.values() if figures["label"] is not None]
    return whole | {"map_matched": sum(known) / len(known) if known else None, "classes": classes}
