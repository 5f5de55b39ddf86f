"""How a result and a prediction show: in a few words, and in a notebook."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .results import Prediction, Result

# It is given a record and "png" or "jpeg", and gives the record's annotated picture if it can.
Painter = Callable[[Any, str], bytes | None]

_ROWS, _ITEMS, _LETTERS = 12, 6, 200


class Displayed:
    """The base of a record that a notebook shows as tables, and as a picture if it has a painter.

    The painter is no field, so it is not compared, copied, pickled or written out.
    """

    __slots__ = ("_painter",)

    def _html_parts(self) -> Iterator[str]:
        raise NotImplementedError

    def _picture(self, kind: str) -> bytes | None:
        painter: Painter | None = getattr(self, "_painter", None)
        return painter(self, kind) if painter else None

    def _repr_png_(self) -> bytes | None:
        return self._picture("png")

    def _repr_html_(self) -> str:
        heading, *rest = self._html_parts()
        if picture := self._picture("jpeg"):
            address = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
            heading += f'<img alt="The answers, drawn on their frames" src="{address}">'
        # The classes keep a notebook from taking the text between two dollar signs for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{"".join(rest)}</div>'


def set_painter(record: Displayed, painter: Painter) -> None:
    object.__setattr__(record, "_painter", painter)


def result_html(result: Result) -> Iterator[str]:
    place = f"{result.source}, frame" if result.source else "Frame"
    when = "" if result.time is None else f" at {result.time:.2f} s"
    yield _paragraph(f"{place} {result.index}{when}: {headline(result)}")
    yield _table("boxes", [box.to_dict() for box in result.boxes or ()])
    yield _table("labels", [label.to_dict() for label in result.labels or ()])
    yield _table("events", result.events)
    yield _table("other fields", [result.extra] if result.extra else [])


def prediction_html(prediction: Prediction) -> Iterator[str]:
    results, summary = prediction.results, prediction.summary or {}
    yield _paragraph(prediction_heading(prediction))
    for warning in prediction.warnings:
        yield _paragraph(f"Warning ({warning.code}): {warning.message}", None)
    for name in sorted(summary, key=lambda name: name == "tracks"):  # the counts come first
        yield _table(name, _rows(summary[name]))
    if len(results) == 1:
        yield from result_html(results[0])
    elif not summary:
        rows = [{"index": r.index, "time": r.time, "answer": headline(r)} for r in results[:_ROWS]]
        yield _table("results", rows, len(results))


def prediction_heading(prediction: Prediction) -> str:
    results, source = prediction.results, prediction.source
    failed = sum(result.error is not None for result in results)
    answered = counted(len(results), "result") + (f" ({failed} failed)" if failed else "")
    sent = counted(source.frames, "image" if source.kind == "images" else "frame")
    return f"{prediction.model}: {answered} for {sent}"


def headline(result: Result) -> str:
    """A result in a few words."""
    if result.error:
        return f"failed: {result.error.message}"
    if result.boxes is not None:
        counts = Counter(str(box.label) for box in result.boxes)
        return ", ".join(f"{n} {label}" for label, n in counts.items()) or "nothing found"
    if result.labels is not None:
        return "".join(f"{top.label} {top.score:.0%}" for top in result.labels[:1]) or "no label"
    if isinstance(result.embedding, Sized):
        return f"an embedding of {len(result.embedding)} numbers"
    return ", ".join(result.extra)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _rows(value: Any) -> Sequence[Mapping[str, Any]]:
    """One entry of a summary as a table's rows. A custom stage's entry may be anything."""
    if isinstance(value, list) and all(isinstance(row, Mapping) for row in value):
        return value
    if not isinstance(value, Mapping):
        return [{"": value}]
    if all(isinstance(row, Mapping) for row in value.values()):
        return [{"": name, **row} for name, row in value.items()]
    return [value]


def _table(title: str, rows: Sequence[Mapping[str, Any]], count: int | None = None) -> str:
    count, rows = count or len(rows), rows[:_ROWS]
    names = list(dict.fromkeys(name for row in rows for name in row if row[name] is not None))
    if not names:
        return ""
    lines = ["".join(f"<th>{_text(name)}</th>" for name in names)]
    lines += ["".join(f"<td>{_text(_words(r.get(name)))}</td>" for name in names) for r in rows]
    title += f" (the first {len(rows)} of {count})" if count > len(rows) else ""
    head, *body = (f"<tr>{line}</tr>" for line in lines)
    return f"{_paragraph(title)}<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_words(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        more = f", ... ({len(value)} in all)" if len(value) > _ITEMS else ""
        return f"[{', '.join(map(_words, value[:_ITEMS]))}{more}]"
    if getattr(value, "shape", ()):
        return f"{value.dtype} {list(value.shape)}"
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 1 else f"{value:.2f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)


def _paragraph(text: str, letters: int | None = _LETTERS) -> str:
    return f"<p>{_text(text, letters)}</p>"


def _text(value: object, letters: int | None = _LETTERS) -> str:
    """Text that no browser takes for markup. A file's name may hold bytes that are not UTF-8."""
    text = str(value).encode(errors="replace").decode()
    return escape(text if letters is None or len(text) <= letters else f"{text[:letters]}...")
