"""The per-sample results file, from which an evaluation resumes.

JSON Lines: a header that says what was asked, then a line for each sample.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any, TypeVar

from ..client.jobs.runner import JobModel, read_records, run_each
from ..common.console import note
from ..common.errors import UserError
from ..common.output_files import OutputFiles
from ..media.datasets.sample import DatasetSample
from ..wire import InputError, Notice
from .settings import EvalSettings

FORMAT = "framelane-eval"
VERSION = 1
_MODEL_FACTS = ("model", "task", "input", "clip_frames", "labels", "defaults", "limits")
_INPUT_FACTS = ("size", "resize", "max_side", "crop_rounding", "interpolation")

Record = dict[str, Any]
Sample = TypeVar("Sample")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _digest_model(described: Mapping[str, Any]) -> str:
    """Of a fixed set of facts, so that stored results still resume when `describe` grows."""
    facts = {name: described[name] for name in _MODEL_FACTS if name in described}
    if "input" in facts:
        facts["input"] = {name: facts["input"].get(name) for name in _INPUT_FACTS}
    return digest(facts)


def stamp(sample: DatasetSample) -> str:
    """Changes when the sample's files, its label or its range do."""
    facts: list[Any] = [sample.label, sample.start, sample.end, sample.in_frames, sample.fault]
    with suppress(OSError, InputError):
        for part in [sample.video] if sample.video else sample.frame_parts():
            status = os.stat(part.path)
            facts.append([part.path, part.offset, status.st_size, status.st_mtime_ns])
    return digest(facts)


class ResultsFile:
    """`results.jsonl`, which is left as it is until there is an answer to write.

    Attributes:
        earlier: The samples that an earlier run got answers for, if it asked the same.
    """

    def __init__(self, model: JobModel, settings: EvalSettings) -> None:
        self._settings, places = settings, [os.path.abspath(place) for place in settings.dataset]
        header = {
            "format": FORMAT,
            "version": VERSION,
            "model": model.name,
            "workflow": model.workflow,
            "description": _digest_model(model.facts),
            "identity": model.description.identity,
            "dataset": places,
            "options": settings.options.given(),
        }
        self.path, self._header = settings.out / "results.jsonl", json.loads(json.dumps(header))
        self.earlier = self._read() if self.path.exists() and self.path.stat().st_size else {}
        settings.out.mkdir(parents=True, exist_ok=True)
        self.outputs = OutputFiles([*places, *filter(None, [settings.classes])], note)
        self.file = self.outputs.add(self.path, "the results file", is_own=lambda _: True)

    def _read(self) -> dict[str, Record]:
        records = read_records(self.path)
        stored = next(records, {})
        if stored.get("format") != FORMAT:
            raise UserError(f"{self.path} was not written by eval; move it, or give another --out")
        if (version := stored.get("version")) != VERSION:
            message = f"{self.path} has format version {version}, and this Framelane reads"
            raise UserError(f"{message} {VERSION}; upgrade, or give another --out")
        # Results that name no identity may be this model's. The caller checks some of them.
        identity = stored.get("identity") or self._header["identity"]
        if stored | {"identity": identity} != self._header:
            return {}
        return {each["sample"]: each for each in records if each.keys() >= {"sample", "stamp"}}

    def complete(
        self,
        kept: Mapping[str, Record],
        waiting: Iterable[tuple[Record, Sample]],
        judge: Callable[[Sample], Record],
        total: int,
        on_start: Callable[[], object] | None = None,
    ) -> list[Record]:
        """Write the `kept` records and one for each sample that is `waiting`, and return them all.

        Args:
            kept: Those of `earlier` that still hold.
            waiting: Each other sample, after the fields that its record has even if it fails.
            judge: Gives the rest of a sample's record.
            total: How many samples there are in all.
            on_start: Is called just before the earlier file is replaced.
        """
        if kept:
            note(f"resuming: {len(kept)} of {total} samples are in {self.path}")
        records = list(kept.values())
        outcomes = run_each(
            waiting,
            lambda item, _: judge(item[1]),
            total=total,
            name_of=lambda item: item[0]["sample"],
            done=len(kept),
            threads=self._settings.jobs,
            misfits=lambda _: True,
        )
        with closing(outcomes), closing(self.file):
            first = list(islice(outcomes, 1))
            if on_start:
                on_start()
            lines = "".join(json.dumps(line) + "\n" for line in (self._header, *records))
            self.file.write(lines.encode(), keep=not kept or len(kept) < len(self.earlier))
            for (record, _), found in chain(first, outcomes):
                record |= {"error": found.to_dict()} if isinstance(found, Notice) else found
                self.file.append(json.dumps(record) + "\n")
                records.append(record)
                if self._settings.strict and "error" in record:
                    raise UserError(f"{record['sample']}: {record['error']['message']}")
        return records
