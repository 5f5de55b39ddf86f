"""A classifier's accuracy on labelled clips."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ..client.jobs.runner import JobModel
from ..common.console import note
from ..common.errors import UserError
from ..media.datasets.catalogue import Catalogue
from ..media.datasets.sample import DatasetSample
from ..media.images.bundles import natural_key
from ..wire import InputError
from . import report
from .matching import Matching, match_labels
from .results_file import Record, ResultsFile, stamp
from .scoring import Scorer
from .settings import EvalSettings

_SPOT_CHECKS = 3


def evaluate_classifier(model: JobModel, settings: EvalSettings) -> dict[str, Any]:
    """Write the results and the confusion matrix, and return the summary."""
    if settings.split:
        raise UserError("--split is for a data.yaml; give the folder or list of that split instead")
    scorer, names = Scorer(model, settings.options), settings.class_names()
    catalogue = Catalogue(settings.dataset, settings.root, settings.label_key)
    results = ResultsFile(model, settings)
    # A results file that is not eval's has been refused, and the picture goes with it.
    picture = results.outputs.add(
        settings.out / "confusion.png", "the picture", is_own=lambda _: results.file.has_earlier
    )
    stamps, labels, fault = {}, set(), "it is empty"
    for sample in catalogue.samples():
        stamps[sample.name] = stamp(sample) if sample.name in results.earlier else ""
        labels |= {sample.label} if sample.label else set()
        if len(stamps) == 1:
            fault = f"{sample.name}: {sample.fault or 'it has no label; see --label-key'}"
    if not labels:
        raise UserError(f"no sample of {catalogue.title} can be used; {fault}")
    known = model.description.labels or _labels_in_an_answer(scorer, catalogue)
    matching = match_labels(labels, known, names)
    for remark in matching.notes:
        note(remark)
    kept = {
        key: record
        for key, record in results.earlier.items()
        if stamps.get(key) == record["stamp"]
        and record.keys() >= {"label", "target", "rank", "top"}
        and matching.targets.get(record["label"]) == record["target"]
    }
    if settings.fresh or not _still_answers_so(scorer, catalogue, kept):
        kept = {}
    waiting = (
        ({"sample": sample.name, "label": sample.label}, sample)
        for sample in catalogue.samples()
        if sample.name not in kept
    )
    on_start = None if kept else picture.put_aside
    judge = partial(_judge, scorer, matching)
    records = results.complete(kept, waiting, judge, len(stamps), on_start)

    summary: dict[str, Any] = {"model": model.name, **report.summarise(records)}
    summary |= {"resumed": len(kept), "results": str(results.path), "confusion": None}
    if answered := len(records) - summary["failed"]:
        title = f"{model.name}: top-1 {summary['accuracy']:.1%} of {answered}"
        picture.write(report.draw_confusion(records, title))
        summary["confusion"] = str(picture.path)
    return summary


def _judge(scorer: Scorer, matching: Matching, sample: DatasetSample) -> Record:
    target = matching.targets.get(sample.label or "")
    if sample.fault or target is None:
        cause = sample.fault or matching.faults.get(sample.label or "", "it has no label; add one")
        raise InputError("bad_request", cause)
    before, scores = stamp(sample), scorer.scores(sample)
    ranked = list(scores)
    return {
        "target": target,
        "rank": ranked.index(target) + 1 if target in scores else None,
        "top": [{"label": label, "score": round(scores[label], 6)} for label in ranked[:5]],
        "stamp": before,
    }


def _labels_in_an_answer(scorer: Scorer, catalogue: Catalogue) -> Sequence[str]:
    """A model that does not list its classes shows them in an answer."""
    cause = None
    for sample in catalogue.samples():
        try:
            return sorted(scorer.scores(sample), key=natural_key)
        except InputError as error:
            cause = cause or f"{sample.name}: {error}"
    raise UserError(f"every sample failed; {cause}")


def _still_answers_so(scorer: Scorer, catalogue: Catalogue, kept: Mapping[str, Record]) -> bool:
    """Ask again about the closest calls, since the stored results may name no identity."""
    unsure = sorted(kept, key=lambda key: kept[key]["top"][0]["score"])[:_SPOT_CHECKS]
    agreed = 0
    for sample in catalogue.samples() if unsure else ():
        if sample.name in unsure:
            with suppress(InputError):
                now, then = scorer.scores(sample), kept[sample.name]["top"]
                agreed += all(abs(now.get(e["label"], 0) - e["score"]) < 1e-3 for e in then)
    return agreed == len(unsure)
