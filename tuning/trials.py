"""Loading a model in each runtime and precision, and judging its answers against fp32."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from ..common.console import note
from ..handlers.model.close_calls import HOVER, CloseCalls, logits_of
from ..handlers.model.hooks import Model
from ..handlers.model.tasks.base import main_output
from ..handlers.model.tasks.detect import Detect
from ..handlers.model.tuning import Tuning
from ..handlers.pipeline.inputs.feeder import Input
from ..handlers.runtimes import RUNTIMES, Runtime
from ..media.sampling import evenly
from ..wire import Result
from ..wire.errors import ConfigError
from .answers import Recording, answer, compare, is_blank, measure_of
from .candidate import Candidate
from .margins import Risk, box_margins

# Another runtime in fp32 is either right or plainly wrong, which a few frames show.
_EXACT_INPUTS = 32
# If a margin lets too many labels change, it is widened by these factors in turn.
_WIDENINGS = (1, 1.5, 2.25)
# The ranges of int8 fit the frames that it was calibrated with, so it errs more on any others.
_INT8_ELSEWHERE = 2
# A margin that runs this share of the frames twice leaves no gain, and neither does a wider one.
_MOST_REPEATED = 0.6
_BLANK = "the model finds nothing here to judge it by"


def failure(error: Exception) -> str:
    """The refusal of a candidate that raised `error`."""
    lines = str(error).strip().splitlines() or [repr(error)]
    return f"it fails: {lines[-1][:200]}"


class Judge:
    """Holds the untuned model's answers, and tries the other ways to run it against them.

    Args:
        model: The archive, loaded as it was packed.
        calibration: The inputs from which int8's ranges and the margin of close calls are taken.
        judged: Other inputs, on which agreement is measured.
        agreement: The least agreement that will do.
        padded: If the inputs lack their padding, the judge of the same inputs with it, whose
            answers are the ones to keep. `model` must then be set to run without the padding.

    Attributes:
        recorded: What the untuned runtime took and gave for the calibration inputs.
        measure: What answers are compared by.
    """

    def __init__(
        self,
        model: Model,
        calibration: Sequence[Input],
        judged: Sequence[Input],
        agreement: float,
        padded: Judge | None = None,
    ) -> None:
        self._model, self._calibration, self._judged = model, calibration, judged
        self._exact, self._least = model.runtime, agreement
        self._stride = model.config.stride if padded else None
        self.recorded = Recording(self._exact)
        self._calibrated = answer(model, self.recorded, calibration)
        self._expected: list[Result] = (
            padded._expected if padded else answer(model, self._exact, judged)
        )
        self.measure = measure_of(self._expected)

    def candidates(self, folder: Path, threads: int) -> Iterator[Candidate]:
        """Each runtime and precision for the archive in `folder`, with the untuned one first."""
        usual = Tuning(runtime=self._exact.name, stride=self._stride, threads=threads)
        if not self._stride:
            first = Candidate(usual, self._exact, 1.0)
        elif is_blank(self._expected):
            first = Candidate(usual, refusal=_BLANK)
        else:
            first = self._judge(usual, self._exact)
        yield first
        for kind in () if first.refusal else RUNTIMES:
            source = usual.models_in(folder) / kind.source("fp32")
            if kind is type(self._exact) or not source.exists():
                continue
            for precision in kind.precisions:
                tuning = replace(usual, runtime=kind.name, precision=precision)
                try:
                    yield from self._try(kind, tuning, folder)
                except Exception as error:  # a runtime need not know every model's operations
                    yield Candidate(tuning, refusal=failure(error))
        self._model.runtime = self._exact

    def _try(self, kind: type[Runtime], tuning: Tuning, folder: Path) -> list[Candidate]:
        tuning = replace(tuning, needs=tuple(kind.features_for(tuning.precision)))
        if lack := kind.lacks(tuning.needs):
            return [Candidate(tuning, refusal=lack)]
        is_exact = tuning.precision == "fp32"
        if not is_exact and is_blank(self._expected):
            return [Candidate(tuning, refusal=_BLANK)]
        note(f"Trying {tuning.runtime} in {tuning.precision}")
        if tuning.precision == "int8":
            kind.calibrate(tuning.models_in(folder), self.recorded.batches)
        runtime = tuning.load(folder, tuning.threads)
        if not is_exact and self._gives_class_scores():
            return self._with_close_labels(tuning, runtime)
        if not is_exact and self._gives_objects():
            found = answer(self._model, runtime, self._calibration)
            return self._widen(tuning, runtime, box_margins(self._calibrated, found, self._least))
        return [self._judge(tuning, runtime)]

    def _gives_class_scores(self) -> bool:
        """Whether its top label is the best of the scores that the runtime gives."""
        first = self.recorded.outputs[0]
        is_classifier = self._model.framelane_task.gives == ("labels",)
        return (
            is_classifier and self.measure == "top label" and logits_of(first, False).shape[1] > 1
        )

    def _gives_objects(self) -> bool:
        """Whether its family can read what the runtime gives, as a custom handler's need not."""
        task, first = self._model.framelane_task, self.recorded.outputs[0]
        if not isinstance(task, Detect) or self.measure != "box F1":
            return False
        try:
            size = task.config.size_of(self.recorded.batches[0].shape)
            task.leads({name: each[0] for name, each in first.items()}, size, HOVER)
        except (ConfigError, ValueError, IndexError):
            return False
        return True

    def _with_close_labels(self, tuning: Tuning, fast: Runtime) -> list[Candidate]:
        exact = self.recorded.outputs
        probabilities = self._model.config.activation == "none" and all(
            0 <= main_output(outputs).min() <= main_output(outputs).max() <= 1 for outputs in exact
        )
        risk = Risk(
            torch.cat([logits_of(outputs, probabilities) for outputs in exact]),
            torch.cat([logits_of(fast(batch), probabilities) for batch in self.recorded.batches]),
        )
        # Half of the disagreement that is allowed is left for chance.
        least = max(risk.margin_for((1 + self._least) / 2), 1e-3)
        if tuning.precision == "int8":
            least *= _INT8_ELSEWHERE
        margins = [float(f"{least * factor:.3g}") for factor in _WIDENINGS]
        if not risk.margin_for(self._least):  # even hard footage would agree as it is
            margins.insert(0, 0.0)
        tried = self._widen(replace(tuning, probabilities=probabilities), fast, margins)
        for each in tried:
            each.most_repeated = risk.repeated(each.tuning.margin or 0)
        return tried

    def _widen(self, tuning: Tuning, fast: Runtime, margins: list[float]) -> list[Candidate]:
        """A candidate for each of `margins` in turn, until one agrees or none could gain."""
        tried = []
        for margin in margins:
            tried.append(self._judge(replace(tuning, margin=margin or None), fast))
            if not tried[-1].refusal or tried[-1].repeated > _MOST_REPEATED:
                break
        return tried

    def _judge(self, tuning: Tuning, runtime: Runtime) -> Candidate:
        is_exact = tuning.precision == "fp32" and not tuning.stride
        count = _EXACT_INPUTS if is_exact else len(self._judged)
        candidate, places = Candidate(tuning, runtime), evenly(len(self._judged), count)
        if tuning.margin:
            runtime = CloseCalls(runtime, self._exact, tuning.close_calls(self._model.config))
        # In pairs, so that a runtime which is right only for a single input is found out.
        found = answer(self._model, runtime, [self._judged[place] for place in places], 2)
        candidate.agreement = compare([self._expected[place] for place in places], found)
        if isinstance(runtime, CloseCalls):
            candidate.repeated = runtime.repeated / runtime.rows
        if candidate.agreement < self._least:
            candidate.refusal = "it agrees too little"
        return candidate
