"""Tuning one archive, from reading the footage to replacing the archive."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch

from ..common.console import note
from ..common.errors import UserError
from ..common.stamps import stamp_of
from ..handlers.archive import load_pipeline
from ..handlers.model.hooks import Model
from ..handlers.model.tuning import Tuning
from ..handlers.pipeline.inputs.feeder import Input
from ..handlers.pipeline.metrics import Usage
from ..handlers.pipeline.runner import Runner
from ..handlers.runtimes import RUNTIMES
from ..handlers.runtimes.onnx_runtime import OnnxRuntime
from ..media.sampling import evenly
from ..packing.build_folder import build_folder, plan_archive
from ..packing.mar import try_model
from .answers import Recording, answer
from .candidate import Candidate
from .footage import LEAST_INPUTS, Footage, find_footage, read_inputs, split
from .repack import unpack_untuned, write_tuned
from .report import outcome
from .selection import choose, other_chunks
from .timing import Stopwatch, Workload
from .trials import Judge, failure
from .unpadding import may_unpad, padded_to, write_unpadded

# Unless the user says how many, as many inputs are taken as the model answers in this time.
_PASS_SECONDS = 12
_USUAL_INPUTS = (24, 300)
_MOST_BYTES = 2**29
_TURN_SECONDS = 0.3


def tune_archive(
    archive: Path, paths: Sequence[Path], agreement: float, threads: int, frames: int | None = None
) -> dict[str, Any]:
    """Find the fastest way to run an archive's model, and store it in the archive.

    Returns the report that `--json` prints.

    Args:
        archive: The .mar file. It is replaced, and the earlier one is kept beside it.
        paths: Videos, images and folders of them.
        agreement: The least agreement with the untuned model that will do.
        threads: How many threads a worker will have.
        frames: How many frames or clips to use, or None for as many as the model's speed allows.
    """
    plan_archive(archive, paths)
    footage, stamp = find_footage(paths), stamp_of([archive])
    with build_folder() as build:
        kept = unpack_untuned(archive, build.content)
        model = _load(archive.stem, build.content, threads)
        seconds, size = _cost_of_one(model, footage)
        usual = min(int(_PASS_SECONDS / seconds), _MOST_BYTES // size, _USUAL_INPUTS[1])
        count = frames or max(usual, _USUAL_INPUTS[0])
        calibration, judged = split(_enough(model, read_inputs(model, footage, count)))
        note(f"Calibrating with {len(calibration)} {_unit(model)}, judging by {len(judged)} others")
        judge = Judge(model, calibration, judged, agreement)
        candidates = list(judge.candidates(build.content, threads))
        chunk = Runner(model, Usage()).chunk_rows(judged[0].views[0])
        is_fixed = model.config.chunk or any(model.runtime.shape[:1])
        chunks = [] if is_fixed else other_chunks(chunk, seconds)
        workloads: dict[int | None, Workload] = {None: _workload(model, judged, chunks, seconds)}
        if may_unpad(model, build.content) and (stride := write_unpadded(model, build.content)):
            plain = Tuning(runtime=OnnxRuntime.name, stride=stride, threads=threads)
            with padded_to(model, stride):
                inputs = split(read_inputs(model, footage, count, lambda _: None))
                if _pixels(inputs[1]) < _pixels(judged):
                    note("Trying without the padding")
                    try:
                        model.runtime = plain.load(build.content, threads)
                        workloads[stride] = _workload(model, inputs[1], chunks, seconds)
                        unpadded = Judge(model, *inputs, agreement, padded=judge)
                        candidates += unpadded.candidates(build.content, threads)
                    except Exception as error:  # such as a hook that counts on the full size
                        candidates.append(Candidate(plain, refusal=failure(error)))

        note("Timing")
        chosen, tried = choose(candidates, chunks, Stopwatch(model, workloads, threads))

        note("Testing the archive")
        assert chosen.speedup
        assert chosen.agreement is not None
        tuning = replace(
            chosen.tuning, speedup=round(chosen.speedup, 3), agreement=chosen.agreement
        )
        tuned = write_tuned(build, kept, tuning, archive.stem)
        batch = (unpadded if tuning.stride else judge).recorded.batches[0]
        measured = batch, tuning.load(build.content, threads)(batch)
        try_model(build, tuned, model.config, [measured], tolerance=0.03)
        if stamp_of([archive]) != stamp:
            raise UserError(f"{archive} was replaced while it was being tuned; tune it again")
        build.deliver(tuned, archive.parent)
    return {
        "model": archive.stem,
        "measure": judge.measure,
        "threads": threads,
        "frames": {"calibrated": len(calibration), "judged": len(judged)},
    } | outcome(chosen, tried, workloads)


def _load(name: str, folder: Path, threads: int) -> Model:
    try:
        return load_pipeline(name, folder, threads, torch.device("cpu")).model
    except ImportError as error:
        raise UserError(
            f"{name} does not load with this Framelane ({error}); install what its handler "
            "imports, or mend the handler and pack it again"
        ) from None


def _cost_of_one(model: Model, footage: Sequence[Footage]) -> tuple[float, int]:
    """About how many seconds and how many bytes one input takes."""
    inputs = _enough(model, read_inputs(model, footage, LEAST_INPUTS, lambda _: None), 1)[:1]
    runtime, recording = model.runtime, Recording(model.runtime)
    if type(runtime) in RUNTIMES:
        answer(model, recording, inputs)
    if not recording.batches:
        raise UserError(
            "this archive's handler replaces self.runtime or does not call it, so there is nothing "
            "to tune; let its `inference` call super().inference"
        )
    began = time.process_time()
    answer(model, runtime, inputs)
    seconds = (time.process_time() - began) / torch.get_num_threads()
    return max(seconds, 1e-6), sum(batch.nbytes for batch in recording.batches)


def _enough(model: Model, inputs: list[Input], least: int = LEAST_INPUTS) -> list[Input]:
    if len(inputs) < least:
        raise UserError(
            f"tuning needs at least {LEAST_INPUTS} {_unit(model)}, and the footage gives "
            f"{len(inputs)}; give more of what the model will see"
        )
    return inputs


def _unit(model: Model) -> str:
    return "clips" if model.config.clip_frames else "frames"


def _pixels(inputs: Sequence[Input]) -> int:
    return sum(each.views[0].numel() for each in inputs)


def _workload(model: Model, inputs: Sequence[Input], chunks: list[int], seconds: float) -> Workload:
    """Whole chunks of the commonest shape of input, enough of them for a turn."""
    shapes = [each.views[0].shape for each in inputs]
    commonest = max(shapes, key=shapes.count)
    rows = [each.views[0] for each in inputs if each.views[0].shape == commonest]
    usual = Runner(model, Usage()).chunk_rows(rows[0])
    chunk = max([usual, *chunks])
    count = chunk * max(1, min(int(_TURN_SECONDS / seconds), len(rows)) // chunk)
    timed = islice(cycle(rows[place] for place in evenly(len(rows), count)), count)
    return Workload(torch.stack(list(timed)), usual, model.runtime)
