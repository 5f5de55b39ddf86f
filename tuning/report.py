"""What `tune` found, as JSON and as a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..common.console import say
from .candidate import Candidate
from .timing import LEAST_GAIN, Workload


def outcome(
    chosen: Candidate, tried: list[Candidate], workloads: Mapping[int | None, Workload]
) -> dict[str, Any]:
    """The chosen candidate's figures, and a row for each. The untuned one is the first `tried`."""

    def figures(candidate: Candidate) -> dict[str, Any]:
        tuning = candidate.tuning
        return {
            "runtime": tuning.runtime,
            "precision": tuning.precision,
            "stride": tuning.stride,
            "chunk": tuning.chunk or workloads.get(tuning.stride, workloads[None]).chunk,
            "speedup": candidate.speedup and round(candidate.speedup, 3),
            "agreement": candidate.agreement,
            "milliseconds": round(candidate.seconds * 1e3, 4) if candidate.times else None,
            "margin": tuning.margin,
            "repeated": round(candidate.repeated, 3) if tuning.margin else None,
        }

    def verdict(candidate: Candidate) -> str:
        if candidate is chosen:
            return "chosen"
        if candidate is tried[0]:
            return "untuned"
        is_slower = (candidate.speedup or 0) * LEAST_GAIN < (chosen.speedup or 0)
        return candidate.refusal or ("slower" if is_slower else "not clearly faster")

    rows = [figures(each) | {"verdict": verdict(each)} for each in tried]
    return figures(chosen) | {"candidates": rows}


def print_report(report: Mapping[str, Any]) -> None:
    """Print what `tune_archive` gave, as a table and a sentence."""

    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    name, measure, rows = report["model"], report["measure"], report["candidates"]
    table = [("runtime", "precision", "chunk", "ms", "speedup", measure, "again", "verdict")] + [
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
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        say("  ".join(map(str.ljust, line, widths)).rstrip())
    say("")
    if rows[0]["verdict"] == "chosen":
        say(f"{name} runs as before, since nothing that agrees is clearly faster")
        return
    say(
        f"{name} now runs on {report['runtime']} in {_form(report)}, {report['chunk']} at a time: "
        f"{report['speedup']:.2f}x as fast, with {measure} at {report['agreement']:.3f}"
    )


def _form(row: Mapping[str, Any]) -> str:
    return f"{row['precision']}{', unpadded' if row['stride'] else ''}"
