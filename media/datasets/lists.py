"""List files: a path and a label on each line, and perhaps a start and an end."""

from __future__ import annotations

import os
import re
import unicodedata
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from pathlib import Path

from ...common.text_files import heading, read_lines
from ...wire import InputError
from ...wire.errors import brief
from .sample import DatasetSample, is_image, is_video, sample_at
from .tables import DELIMITERS, parse_number, plain_label, split, unquote

_TIME = "(time|seconds?|secs?|s|frames?|ms)"
# Earlier patterns win, so a column "path" is preferred to a column "name".
_HEADINGS = {
    "path": (r".*paths?", r"(video|clip)?(file|folder|dir|directory)(name)?s?",
             r"(video|clip|sequence|image)(name)?s?", r"name|sample|source|(video|clip)?id"),
    "label": (r"labels?|(label|class)name", r"class|category|action|activity|target|cls|tag",
              r"(label|class|category|action)(id|index|idx|number)"),
    "start": (rf"{_TIME}?(start|begin|from){_TIME}*|firstframe", r"(start|begin)timestamp"),
    "end": (rf"{_TIME}?(end|stop|to){_TIME}*|lastframe", r"(end|stop)timestamp"),
}  # fmt: skip
_UNITS = {"frames": "frame", "milliseconds": "ms", "seconds": "time|sec|s$"}
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
_NUMBER = re.compile(r"[-+]?[0-9.,:]+")
_LOOKED_AT = 50


@dataclass(frozen=True, slots=True)
class _Layout:
    """`columns` gives the place of each of path, label, start and end that is there."""

    delimiter: str | None
    columns: dict[str, int]
    header: tuple[str, ...] = ()

    def heading(self, column: str) -> str:
        return self.header[self.columns[column]] if self.header and column in self.columns else ""

    def unit(self, column: str) -> str | None:
        """What start or end counts, if its heading says."""
        rest = self.heading(column).replace("from", "")  # or "from (s)" would end in "ms"
        return next((unit for unit, words in _UNITS.items() if re.search(words, rest)), None)


class ListFile:
    """Its paths start from `root`, or else from its own folder."""

    def __init__(self, path: Path, root: Path | None, label_key: str | None) -> None:
        self._path, self._root, self._label_key = path, root or path.parent, label_key
        self._lines = read_lines(path)

    def samples(self) -> list[DatasetSample]:
        layout, lines = self._layout()
        rows = [(number, self._cells(line, layout)) for number, line in lines]
        rows = [row for row in rows if tuple(map(heading, row[1])) != layout.header]
        if not layout.header:
            rows = self._without_titles(rows, layout)
        if not {"start", "end"} & layout.columns.keys():
            self._warn_of_unread_range(layout)
        samples, seen = [], Counter[str]()
        for number, cells in rows:
            try:
                sample = self._sample(cells, layout)
            except ValueError as error:
                sample = DatasetSample(name=f"{self._path.name} line {number}", fault=str(error))
            seen[sample.name] += 1
            # A list may repeat a line to give it more weight.
            if seen[sample.name] > 1:
                sample = replace(sample, name=f"{sample.name} ({seen[sample.name]})")
            samples.append(sample)
        return samples

    def _layout(self) -> tuple[_Layout, list[tuple[int, str]]]:
        """The reading under which most lines name a file, and the lines after its header."""
        head = [line for _, line in self._lines[:_LOOKED_AT]]

        def merit(reading: tuple[_Layout, int]) -> tuple[int, ...]:
            layout, first = reading
            rows = [self._cells(line, layout) for line in head[first:]]
            paths = [_cell(cells, layout, "path") for cells in rows]
            found = [cells for cells, text in zip(rows, paths, strict=True) if self._find(text)]
            labelled = sum(len(cells) > 1 for cells in found) if self._label_key else 0
            likely = sum(map(_is_media, paths)) if not found else 0
            return labelled, len(found), likely, bool(layout.header), len(layout.columns)

        readings = [r for mark in (*DELIMITERS, None) for r in self._readings(head, mark)]
        layout, first = max(readings, key=merit)
        named = self._label_key not in (None, "label")
        if (named and not layout.header) or (self._label_key and "label" not in layout.columns):
            where = f"line {self._lines[first - 1][0]}" if first else "has no header, so it"
            message = f"{self._path.name} {where} names no column {self._label_key}"
            raise InputError("bad_request", f"{message}; add one, or give its name as label_key")
        return layout, self._lines[first:]

    def _readings(self, head: list[str], delimiter: str | None) -> list[tuple[_Layout, int]]:
        """The layouts that are possible with this delimiter, each with its first line of data."""
        headers = ((self._header(line, delimiter), n) for n, line in enumerate(head, 1))
        if found := [(layout, n) for layout, n in headers if layout]:
            return [max(found, key=lambda reading: len(reading[0].columns))]
        if delimiter is None:
            return [(_Layout(None, {"path": 0, "label": 1, "start": 2, "end": 3}), 0)]
        filled = {n for line in head for n, cell in enumerate(split(line, delimiter)) if cell}
        a, b, start, end = islice(chain(sorted(filled), count(max(filled, default=0) + 1)), 4)
        orders = ({"path": a, "label": b}, {"path": b, "label": a})
        return [(_Layout(delimiter, order | {"start": start, "end": end}), 0) for order in orders]

    def _header(self, line: str, delimiter: str | None) -> _Layout | None:
        cells = split(line, delimiter) if delimiter else line.split()
        names = tuple(map(heading, cells))
        headings, named = _HEADINGS, self._label_key not in (None, "label")
        if named:
            headings = headings | {"label": (re.escape(heading(self._label_key or "")),)}
        columns = {}
        for column, patterns in headings.items():
            places = [i for p in patterns for i, name in enumerate(names) if re.fullmatch(p, name)]
            if places:
                columns[column] = places[0]
        if "path" not in columns or any(map(_is_media, cells)):
            return None
        if "label" not in columns and any(map(self._find, cells)):
            return None  # a folder of frames, with a label such as "video"
        # A title may happen to use these words.
        if len(names) == 1 or delimiter is None:
            few = len(columns) < (2 if self._label_key else 1) or len(names) > len(columns) + 1
            return None if few else _Layout(delimiter, columns, names)
        if len(names) == 2 and len(columns) == 1 and not named:
            columns["label"] = 1 - columns["path"]
        return _Layout(delimiter, columns, names)

    def _cells(self, line: str, layout: _Layout) -> list[str]:
        if layout.delimiter:
            return split(line, layout.delimiter)
        line = line.strip()
        words = list(re.finditer(r'"[^"]*"|\S+', line))
        if layout.columns["path"]:
            return [unquote(word[0]) for word in words]
        # Paths may hold spaces, so the path is the run of words that names something.
        runs = [unquote(line[: word.end()]) for word in words]
        named = [place for place, run in enumerate(runs) if self._find(run)]
        if len(named) > 1 and named[-1] == len(words) - 1 and self._label_key:
            named.pop()
        likely = (place for place, run in enumerate(runs) if _is_media(run))
        last = named[-1] if named else next(likely, 0)
        rest = [unquote(word[0]) for word in words[last + 1 :]]
        # So may labels.
        numbers = 2 if len(rest) > 2 and all(map(_NUMBER.fullmatch, rest[-2:])) else 0
        if not rest or len(rest) + 1 == len(layout.header) or layout.columns.get("label") != 1:
            return [runs[last], *rest]
        if not numbers and len(rest) > 1 and _NUMBER.fullmatch(rest[-1]):
            return [runs[last], " ".join(rest[:-1]), rest[-1]]
        return [runs[last], " ".join(rest[: len(rest) - numbers]), *rest[len(rest) - numbers :]]

    def _without_titles(
        self, rows: list[tuple[int, list[str]]], layout: _Layout
    ) -> list[tuple[int, list[str]]]:
        """Drop the first rows if they name no file and have none of the others' labels."""
        paths = (_cell(cells, layout, "path") for _, cells in rows)
        real = (place for place, text in enumerate(paths) if _is_media(text) or self._find(text))
        first = next(real, 0)
        labels = {_cell(cells, layout, "label") for _, cells in rows[first:]}
        for place, (number, cells) in enumerate(rows[:first]):
            label = _cell(cells, layout, "label")
            if label and (label in labels or re.search(r"\w[/\\]\D", _cell(cells, layout, "path"))):
                return rows[place:]
            if label:
                message = f"{self._path.name} line {number} names no file, so it counts as a title"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        return rows[first:]

    def _warn_of_unread_range(self, layout: _Layout) -> None:
        """Columns such as start_min and end_min would otherwise give whole videos in silence."""
        ends = {re.sub("end|stop", "start", name) for name in layout.header if "start" not in name}
        if any("start" in name and name in ends for name in layout.header):
            message = f"{self._path.name} has a start and an end that are not read; to cut samples"
            advice = "name them start and end for seconds, or start_frame and end_frame"
            warnings.warn(f"{message}, {advice}", RuntimeWarning, stacklevel=2)

    def _sample(self, cells: list[str], layout: _Layout) -> DatasetSample:
        text, label = _cell(cells, layout, "path"), plain_label(_cell(cells, layout, "label"))
        if not text:
            raise ValueError("it has no path; write the path and then the label")
        path = self._find(text)
        if path is None:
            raise ValueError(
                f"{brief(text, 200)} is neither a file nor a folder of frames in {self._root}; "
                "mend the path, or give the folder that paths start from as root"
            )
        if self._label_key and not label:
            raise ValueError(f"{brief(text, 200)} has no label; write one after it")
        if len(cells) > (len(layout.header) or layout.columns["end"] + 1):
            raise ValueError(
                f"it has {len(cells)} cells, {brief(cells, 200)}; quote a cell that holds the "
                "delimiter, or name the columns in a header"
            )
        if not layout.header and not layout.delimiter and len(cells) == 3:
            raise ValueError(
                f"{cells[2]} could be a start, a label or part of one; write path, label, start "
                "and end, quote the label, or name the columns in a header"
            )
        start, end = (_bound(cells, layout, column) for column in ("start", "end"))
        if end is not None and end <= (start or 0):
            raise ValueError(f"end is {end:g}, but must be after start, which is {start or 0:g}")
        units = {layout.unit("start"), layout.unit("end")} - {None}
        if "frames" in units and len(units) > 1:
            raise ValueError("one of start and end counts frames and the other time; use one unit")
        name = path.relative_to(self._root) if path.is_relative_to(self._root) else path
        ending = "" if end is None else f"{end:.12g}"
        part = f" [{start or 0:.12g}:{ending}]" if start or end else ""
        sample = sample_at(path, name.as_posix() + part, label if self._label_key else None)
        if (start or end) and not sample.video and units - {"frames"}:
            raise ValueError("a folder's frames have no times; name columns start_frame, end_frame")
        return replace(sample, start=start, end=end, in_frames="frames" in units)

    def _find(self, text: str) -> Path | None:
        """The file or the folder of frames that a cell names."""
        slashed = text.replace("\\", "/")
        spellings = (text, slashed, *(unicodedata.normalize(f, slashed) for f in ("NFC", "NFD")))
        for spelling in dict.fromkeys(spellings) if text else ():
            try:
                # Through bytes, so that accents are found under an ASCII locale too.
                path = self._root / os.path.expanduser(os.fsdecode(spelling.encode()))
                if path.is_file() or any(map(is_image, os.listdir(path))):
                    return path
            except (OSError, ValueError):
                continue
        return None


def _is_media(text: str) -> bool:
    return is_video(text) or is_image(text)


def _cell(cells: list[str], layout: _Layout, column: str) -> str:
    place = layout.columns.get(column, len(cells))
    return cells[place] if place < len(cells) else ""


def _bound(cells: list[str], layout: _Layout, column: str) -> float | None:
    text = _cell(cells, layout, column)
    if text.casefold() in _NO_VALUE:
        return None
    try:
        value = parse_number(text)
    except ValueError as error:
        raise ValueError(f"{column} is {brief(text)}, which {error}") from None
    if layout.heading(column) == "lastframe":  # which, unlike an end, is in the range
        return value + 1
    return value / 1000 if layout.unit(column) == "milliseconds" else value
