"""Embedding a query, and the videos that the index lacks, through a server."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..client.jobs.runner import JobModel, run_each
from ..client.uploads.long_video import OnProgress
from ..common.console import note, warn
from ..wire import InputError, Notice, Options, Prediction, Result
from ..wire.errors import brief
from .index import SearchIndex, Vectors

_PROBE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)


def embed_query(model: JobModel, query: str | Path) -> Vectors:
    """The embedding of some words, or of the image in a file."""
    if isinstance(query, Path):
        return _vectors(model, model.predict(query, Options()).results[:1]).ravel()
    if model.workflow or "prompts" not in model.description.options:
        raise InputError(
            "bad_option",
            f"{model.name} cannot read words such as {brief(query)}; search with an image "
            "file, or pack an image-text model such as google/siglip-base-patch16-224",
        )
    return np.array(model.client.embed_texts(model.name, [query])[0], np.float32)


def bring_up_to_date(
    model: JobModel, index: SearchIndex, paths: Sequence[Path], options: Options
) -> dict[Path, Notice]:
    """Embed the videos that are new or have changed. Return why any of them could not be."""
    if _take_over(model, index):
        note(f"{model.name} has changed since the last search, so the videos are embedded again")
    due = [path for path in paths if not (os.path.exists(path) and index.has(path, path.stat()))]
    failed = {}
    for path, fault in run_each(due, partial(_add, model, index, options), total=len(due)):
        if fault:
            failed[path] = fault
            warn(fault, f"{path} is left out: ")
    if due:
        note(f"embedded {len(due) - len(failed)} of {len(paths)} videos")
    model.check_unchanged()
    return failed


def _take_over(model: JobModel, index: SearchIndex) -> bool:
    """Clear the index of what another model of this name gave. Return whether there was any."""
    identity = model.description.identity
    if identity and index.has_model(identity):
        return False
    # An index with no identity goes by the description, and by an answer if that has no build.
    described, probe = model.without_identity(), np.empty(0, np.float32)
    described.pop("packed", None)
    if "build" not in described:
        probe = _vectors(model, model.predict(_PROBE, Options()).results)[0]
    return index.follow_model(described, probe, identity)


def _add(
    model: JobModel, index: SearchIndex, options: Options, path: Path, on_progress: OnProgress
) -> None:
    """Embed one video and store it."""
    status = path.stat()  # first, so that a file which grows meanwhile is seen to have changed
    reply = model.predict(path, options, on_progress)
    good = sorted((r for r in reply.results if not r.error), key=lambda result: result.index)
    errors = [result.error for result in reply.results if result.error]
    if errors and not good:
        raise InputError.from_notice(errors[0])
    index.put(path, status, _places(good, reply), _vectors(model, good))
    for warning in reply.warnings:
        warn(warning, f"{path}: ")
    if errors:
        warn(errors[0], f"{path}: {len(errors)} frames are left out: ")


def _vectors(model: JobModel, results: list[Result]) -> Vectors:
    if any(result.embedding is None for result in results):
        message = f"{model.name} gives no embeddings of frames"
        way = "use an embedder, or an image-text model with no default prompts"
        raise InputError("bad_option", f"{message}; {way}")
    return np.array([result.embedding for result in results], np.float32)


def _places(results: list[Result], reply: Prediction) -> Any:
    """Each result's index and time, and the time up to which it stands for the video."""
    times = np.array([r.index if r.time is None else r.time for r in results], float)
    step = float(np.median(np.diff(times))) if len(times) > 1 else np.inf
    duration = reply.source.duration or times[-1]
    ends = np.append(times[1:], max(times[-1], min(times[-1] + step, duration)))
    ends = np.maximum(ends, [result.end or 0 for result in results])
    return np.stack([[result.index for result in results], times, ends], 1)
