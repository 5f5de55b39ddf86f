"""A whole reply on the terminal, as `framelane predict` prints it."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.hindsight import records_in
from ...common.console import say, say_table
from ...common.terminal import printable
from ...wire import Prediction, Result
from ...wire.display import counted
from .summaries import summary_lines
from .words import attribute_value, event_line


def print_totals(prediction: Prediction, with_objects: bool) -> None:
    """The summary with no row for each frame. `with_objects` adds a line for each object."""
    rows = _object_lines(prediction) if with_objects else ()
    for line in (_heading(prediction), *rows, *summary_lines(prediction.summary or {})):
        say(line)


def _heading(prediction: Prediction) -> str:
    source = prediction.source
    length = f", {source.duration:.2f} s" if source.duration else ""
    size = f"{source.width}x{source.height}"
    return f"{prediction.model}: {source.kind}, {counted(source.frames, 'frame')} of {size}{length}"


def _object_lines(prediction: Prediction) -> Iterator[str]:
    for number, record in records_in(prediction.summary).items():
        answers = record.get("attributes", {}).items()
        said = "".join(f", {name}: {attribute_value(answer)}" for name, answer in answers)
        yield f"#{number} {record['label']}, {record['start']:.2f} to {record['end']:.2f} s{said}"


def print_results(prediction: Prediction) -> None:
    say(_heading(prediction))
    say_table(("frame", "time", "score", "answer"), map(_row, prediction.results), texts=["answer"])
    if lines := list(summary_lines(prediction.summary or {})):
        say("")
    for line in lines:
        say(line)


def _row(result: Result) -> list[str]:
    index = f"{result.indices[0]}-{result.indices[-1]}" if result.indices else str(result.index)
    time = "-" if result.time is None else f"{result.time:.2f}"
    return [index, time, f"{result.labels[0].score:.2f}" if result.labels else "", _answer(result)]


def _answer(result: Result) -> str:
    parts = [f"{result.error.code}: {result.error.message}"] if result.error else []
    if result.labels:
        parts.append(result.labels[0].label)
    for box in result.boxes or []:
        named = f" ({box.labels[0].label})" if box.labels else ""
        number = "" if box.id is None else f"#{box.id} "
        corners = [round(side) for side in box.box]
        parts.append(f"{number}{box.label}{named} {box.score:.2f} at {corners}")
    if result.embedding is not None:
        parts.append(f"an embedding of {len(result.embedding)} numbers")
    for name, value in result.extra.items():
        parts.append(f"{name} {list(value.shape) if hasattr(value, 'shape') else str(value)[:60]}")
    parts = parts or ["nothing above the threshold"]
    parts += [f"event: {event_line(event)}" for event in result.events]
    return "\n".join(map(printable, parts))


def in_brief(prediction: Prediction) -> str:
    parts, summary = [counted(len(prediction.results), "result")], prediction.summary or {}
    if failures := sum(result.error is not None for result in prediction.results):
        parts.append(f"{failures} of them failed")
    parts += summary_lines({key: summary[key] for key in summary if key != "segments"})
    return "; ".join(parts)
