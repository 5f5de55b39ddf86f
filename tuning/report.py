"""What `tune` found, as JSON and as a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..common.console import say
from .candidate import Candidate
from .timing import LEAST_GAIN


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """The outcome of tuning one archive.

    Attributes:
        name: The model's name.
        chosen: The candidate that the archive now runs as.
        candidates: All that were tried, with the untuned one first.
        measure: What their answers were compared by.
        usual_chunks: For each `stride`, the size of chunk for a candidate that names none.
        calibrated: How many inputs were calibrated with.
        judged: How many other inputs agreement was measured on.
    """

    name: str
    chosen: Candidate
    candidates: list[Candidate]
    measure: str
    usual_chunks: dict[int | None, int]
    calibrated: int
    judged: int

    def to_dict(self) -> dict[str, Any]:
        chosen = self._row(self.chosen)
        del chosen["verdict"]
        return {
            "model": self.name,
            **chosen,
            "measure": self.measure,
            "threads": self.chosen.tuning.threads,
            "frames": {"calibrated": self.calibrated, "judged": self.judged},
            "candidates": [self._row(candidate) for candidate in self.candidates],
        }

    def print(self) -> None:
        def cell(value: float | None, form: str) -> str:
            return "-" if value is None else form.format(value)

        heads = ("runtime", "precision", "chunk", "ms", "speedup", self.measure, "again", "verdict")
        table = [heads] + [
            (
                row["runtime"],
                _form(row),
                str(row["chunk"]),
                cell(row["milliseconds"], "{:.4g}"),
                cell(row["speedup"], "{:.2f}x"),
                cell(row["agreement"], "{:.3f}"),
                cell(row["repeated"], "{:.0%}"),
                row["verdict"],
            )
            for row in map(self._row, self.candidates)
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            say("  ".join(map(str.ljust, line, widths)).rstrip())
        say("")
        if self.chosen is self.candidates[0]:
            say(f"{self.name} runs as before, since nothing that agrees is clearly faster")
            return
        row = self._row(self.chosen)
        say(
            f"{self.name} now runs on {row['runtime']} in {_form(row)}, {row['chunk']} at a "
            f"time: {row['speedup']:.2f}x as fast, with {self.measure} at {row['agreement']:.3f}"
        )

    def _row(self, candidate: Candidate) -> dict[str, Any]:
        tuning = candidate.tuning
        return {
            "runtime": tuning.runtime,
            "precision": tuning.precision,
            "stride": tuning.stride,
            "chunk": tuning.chunk or self.usual_chunks.get(tuning.stride, self.usual_chunks[None]),
            "speedup": candidate.speedup and round(candidate.speedup, 3),
            "agreement": candidate.agreement,
            "milliseconds": round(candidate.seconds * 1e3, 4) if candidate.times else None,
            "margin": tuning.margin,
            "repeated": round(candidate.repeated, 3) if tuning.margin else None,
            "verdict": self._verdict(candidate),
        }

    def _verdict(self, candidate: Candidate) -> str:
        if candidate is self.chosen:
            return "chosen"
        if candidate is self.candidates[0]:
            return "untuned"
        is_slower = (candidate.speedup or 0) * LEAST_GAIN < (self.chosen.speedup or 0)
        return candidate.refusal or ("slower" if is_slower else "not clearly faster")


def _form(row: dict[str, Any]) -> str:
    return f"{row['precision']}{', unpadded' if row['stride'] else ''}"
