"""Embedding a query, and the videos that the index lacks, through a server."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..client.jobs.runner import JobModel
from ..client.uploads.long_video import OnProgress
from ..wire import InputError, Notice, Options, Prediction, Result
from ..wire.errors import brief
from .index import SearchIndex, Vectors

_PROBE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)


class Searcher:
    """A served model that gives embeddings, as a search uses it."""

    def __init__(self, model: JobModel) -> None:
        self._model, self._name = model, model.name

    def embed_query(self, query: str | Path) -> Vectors:
        """The embedding of some words, or of the image in a file."""
        if isinstance(query, Path):
            return self._vectors(self._model.predict(query, Options()).results[:1]).ravel()
        if self._model.workflow or "prompts" not in self._model.description.options:
            raise InputError(
                "bad_option",
                f"{self._name} cannot read words such as {brief(query)}; search with an image "
                "file, or pack an image-text model such as google/siglip-base-patch16-224",
            )
        return np.array(self._model.client.embed_texts(self._name, [query])[0], np.float32)

    def take_over(self, index: SearchIndex) -> bool:
        """Clear the index of what another model of this name gave. Return whether there was any."""
        identity = self._model.description.identity
        if identity and index.has_model(identity):
            return False
        return index.follow_model(*self._likeness(), identity)

    def _likeness(self) -> tuple[Mapping[str, Any], Vectors]:
        """What an index goes by if it has no identity for this model."""
        described = self._model.without_identity()
        described.pop("packed", None)
        if "build" in described:
            return described, np.empty(0, np.float32)
        return described, self._vectors(self._model.predict(_PROBE, Options()).results)[0]

    def add(
        self, index: SearchIndex, options: Options, path: Path, on_progress: OnProgress
    ) -> list[Notice]:
        """Embed one video and store it. Return the warnings about it."""
        status = path.stat()  # first, so that a file which grows meanwhile is seen to have changed
        reply = self._model.predict(path, options, on_progress)
        good = sorted((r for r in reply.results if not r.error), key=lambda result: result.index)
        index.put(path, status, _places(good, reply), self._vectors(good))
        failed = [result.error for result in reply.results if result.error]
        lost = [
            Notice(e.code, f"{len(failed)} frames are left out: {e.message}") for e in failed[:1]
        ]
        return [*reply.warnings, *lost]

    def _vectors(self, results: list[Result]) -> Vectors:
        if any(result.embedding is None for result in results):
            message = f"{self._name} gives no embeddings of frames"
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
