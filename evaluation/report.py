"""An evaluation's summary: figures, a table, and the confusion matrix as a picture."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.console import say, say_table
from ..common.terminal import printable
from ..drawing.matrix import draw_matrix
from ..media.images.bundles import natural_key
from ..media.images.encoding import to_png
from ..wire.errors import brief
from .results_file import Record

_SHOWN_FAILURES = 20
_MOST_CLASSES = 120
_MOST_OTHERS = 8


def summarise(records: Sequence[Record]) -> dict[str, Any]:
    by_label = defaultdict[str, list[Record]](list)
    for record in records:
        if record["label"] is not None:
            by_label[record["label"]].append(record)
    failed = [record for record in records if "error" in record]
    return _figures(records) | {
        "classes": {name: _figures(by_label[name]) for name in sorted(by_label, key=natural_key)},
        "failures": [{"sample": record["sample"], "error": record["error"]} for record in failed],
    }


def _figures(records: Sequence[Record]) -> dict[str, Any]:
    ranks = [record["rank"] for record in records if "error" not in record]

    def within(top: int) -> float | None:
        return (
            sum(rank is not None and rank <= top for rank in ranks) / len(ranks) if ranks else None
        )

    failed = len(records) - len(ranks)
    return {"samples": len(records), "failed": failed, "accuracy": within(1), "top5": within(5)}


def print_summary(summary: Mapping[str, Any]) -> None:
    def cells(figures: Mapping[str, Any]) -> list[str]:
        shares = ("-" if figures[k] is None else f"{figures[k]:.1%}" for k in ("accuracy", "top5"))
        return [str(figures["samples"]), str(figures["failed"]), *shares]

    _print_classes(summary, ("samples", "failed", "top-1", "top-5"), cells)
    samples, failed, top1, top5 = cells(summary)
    totals = f"{samples} samples, {failed} failed; of the answered: top-1 {top1}, top-5 {top5}"
    _print_totals([totals], summary)


def print_box_summary(summary: Mapping[str, Any]) -> None:
    """The summary of a detector."""

    def cells(figures: Mapping[str, Any]) -> list[str]:
        shares = (figures[key] for key in ("map", "map50", "precision", "recall", "f1"))
        threshold = "-" if figures["threshold"] is None else f"{figures['threshold']:.9g}"
        written = ("-" if share is None else f"{share:.3f}" for share in shares)
        return [str(figures["objects"]), *written, threshold]

    lines = [f"{summary['samples']} images, {summary['failed']} failed"]
    if summary.get("map") is not None:
        headings = ("objects", "mAP", "mAP50", "precision", "recall", "F1", "threshold")
        _print_classes(summary, headings, cells)
        objects, whole, at_half, precision, recall, f1, threshold = cells(summary)
        lines[0] += f"; of the answered: {objects} objects, mAP {whole}, mAP50 {at_half}"
        if summary["unmatched"] and summary["map_matched"] is not None:
            lacked = brief(summary["unmatched"], 200)
            lines.append(
                f"without {lacked}, which the model lacks: mAP {summary['map_matched']:.3f}"
            )
        if summary["threshold"] is not None:
            parts = f"precision {precision}, recall {recall}"
            lines.append(f"the best F1 is {f1} ({parts}), with --threshold {threshold}")
    _print_totals(lines, summary)


def _print_classes(
    summary: Mapping[str, Any], headings: Sequence[str], cells: Callable[[Record], list[str]]
) -> None:
    rows = ([printable(name), *cells(figures)] for name, figures in summary["classes"].items())
    say_table(("class", *headings), rows, texts=["class"])


def _print_totals(totals: Sequence[str], summary: Mapping[str, Any]) -> None:
    lines, failures = ["", *totals], summary["failures"]
    lines += [f"failed {f['sample']}: {f['error']['message']}" for f in failures[:_SHOWN_FAILURES]]
    if failures[_SHOWN_FAILURES:]:
        lines.append(f"and {len(failures) - _SHOWN_FAILURES} more, which are in the results")
    lines += [f"{name}: {summary[name]}" for name in ("results", "confusion") if summary.get(name)]
    for line in lines:
        say(line)


def confusion(records: Sequence[Record]) -> tuple[list[str], list[str], NDArray[np.int64]]:
    """The true classes, the predicted ones, and the counts.

    Of very many classes, those with the most mistakes are kept. Rare answers share a column.
    """
    pairs = Counter((r["target"], r["top"][0]["label"]) for r in records if "error" not in r)
    wrong, strays = Counter[str](), Counter[str]()
    for (true, said), count in pairs.items():
        wrong[true] += count * (true != said)
    rows = sorted((name for name, _ in wrong.most_common(_MOST_CLASSES)), key=natural_key)
    for (true, said), count in pairs.items():
        if true in rows and said not in rows:
            strays[said] += count
    named = [*rows, *(name for name, _ in strays.most_common(_MOST_OTHERS))]
    columns = named + ["(others)"] * (len(strays) > _MOST_OTHERS)
    counts = np.zeros((len(rows), len(columns)), np.int64)
    for (true, said), count in pairs.items():
        if true in rows:
            counts[rows.index(true), named.index(said) if said in named else -1] += count
    return rows, columns, counts


def draw_confusion(records: Sequence[Record], title: str) -> bytes:
    """A PNG. A cell's shade is its share of its row."""
    rows, columns, counts = confusion(records)
    lines = [title[:100], "rows: true class    columns: predicted class"]
    if len({record["target"] for record in records if "error" not in record}) > len(rows):
        lines[1] += f"    (the {len(rows)} classes with the most mistakes)"
    return to_png(draw_matrix(lines, rows, columns, counts))
