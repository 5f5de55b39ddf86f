"""The per-sample results file, from which an evaluation resumes.

JSON Lines: a header that says what was asked, then a line for each sample.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..common.errors import UserError
from ..media.datasets.sample import DatasetSample
from ..wire import InputError

FORMAT = "framelane-eval"
VERSION = 1
_MODEL_FACTS = ("model", "task", "input", "clip_frames", "labels", "defaults", "limits")
_INPUT_FACTS = ("size", "resize", "max_side", "crop_rounding", "interpolation")

Record = dict[str, Any]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_model(described: Mapping[str, Any]) -> str:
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


def make_header(**asked: Any) -> Record:
    return dict(json.loads(json.dumps({"format": FORMAT, "version": VERSION, **asked})))


def read_answers(path: Path, header: Record) -> dict[str, Record]:
    """The samples that an earlier run with the same header got answers for."""
    if not path.exists() or not path.stat().st_size:
        return {}
    with path.open("rb") as file:
        stored = _parse(file.readline())
        if stored.get("format") != FORMAT:
            raise UserError(f"{path} was not written by eval; move it, or give another --out")
        if stored.get("version") != VERSION:
            message = f"{path} has format version {stored.get('version')}, and this Framelane reads"
            raise UserError(f"{message} {VERSION}; upgrade, or give another --out")
        # Results that name no identity may be this model's. The caller checks some of them.
        is_same = stored | {"identity": stored.get("identity") or header["identity"]} == header
        records = map(_parse, file) if is_same else ()
        needed = {"sample", "label", "target", "rank", "top", "stamp"}
        return {record["sample"]: record for record in records if needed <= record.keys()}


def to_lines(header: Record, records: Iterable[Record]) -> bytes:
    return "".join(map(to_line, (header, *records))).encode()


def to_line(record: Mapping[str, Any]) -> str:
    return json.dumps(record) + "\n"


def _parse(line: bytes) -> Record:
    try:
        record = json.loads(line)
    except ValueError:  # the line that was being written when the run was stopped
        return {}
    return record if isinstance(record, dict) else {}
