"""Reads a model's class names from a label file.

Where a file can be read in two ways, a warning on the "framelane" logger says which way was taken
and how to get the other.
"""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..wire.errors import ConfigError, InputError, brief
from .text_files import WRAPPING, heading, numbered_rows, read_text, split_cells

_log = logging.getLogger("framelane")

_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(\.0+)?")
# Headings in lower case and without separators. The earlier ones win.
_NAME_HEADINGS = ("name", "displayname", "classname", "labelname", "label", "labels", "class",
                  "classes")  # fmt: skip
_NUMBER_HEADINGS = ("classid", "labelid", "id", "index", "idx", "number", "class", "label")
_AS_JSON = "give the labels as a list in a .json file"


def read_labels(path: Path) -> list[str]:
    """The class names in a label file, in class order. Raises ConfigError if they are unclear.

    The file's extension says whether it is JSON, a table, or one name on each line.
    """
    try:
        text, suffix = read_text(path), path.suffix.lower()
    except InputError as error:
        raise ConfigError(error.message) from None
    try:
        if suffix == ".json":
            return parse_labels(json.loads(text, parse_float=str, object_pairs_hook=_unrepeated))
        is_table = suffix in (".csv", ".tsv")
        return parse_labels(_from_table(path, text) if is_table else _from_lines(path, text))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply; {_AS_JSON}") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None


def parse_labels(value: Any) -> list[str]:
    """Class names from a list, or from a mapping between numbers and names. Raises ValueError."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
        if not all(str(key).isdecimal() for key in value):
            pairs = [(number, name) for name, number in pairs]
        # TorchServe's index_to_name.json has a WordNet id before each name.
        value = _in_order([(str(n), v[-1] if isinstance(v, list) and v else v) for n, v in pairs])
    if not isinstance(value, list) or not value or any(isinstance(v, list | dict) for v in value):
        raise ValueError(f"the labels are {brief(value)}; give a list of names")
    for number, name in enumerate(value):
        if name in (None, ""):
            raise ValueError(f"the label of class {number} is empty; name every class")
    return [str(name) for name in value]


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique: dict[str, Any] = {}
    for key, value in pairs:
        if unique.setdefault(key, value) != value:
            raise ValueError(f"{brief(key)} is given twice; remove one")
    return unique


def _number(cell: str) -> int | None:
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(match[1]) if match else None


def _in_order(pairs: list[tuple[str, Any]]) -> list[Any]:
    """The names of (number, name) pairs. The numbers must be 0, 1, 2 and so on, in any order."""
    names = {_number(number): name for number, name in pairs}
    for number in range(len(pairs)):
        if number not in names:
            raise ValueError(f"class {number} has no label; number the classes from 0, each once")
    return [names[number] for number in range(len(pairs))]


def _without_comments(path: Path, lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    comments = dict(line for line in lines if re.match(r"\s*#+ +[^\s,;]", line[1]))
    if comments:
        message = "%s: line %d starts with '# ', so it was read as a comment; if it is a class, %s"
        _log.warning(message, path, min(comments), _AS_JSON)
    return [line for line in lines if line[0] not in comments]


def _from_lines(path: Path, text: str) -> list[str]:
    """One name on each line, perhaps after its class number."""
    lines = _without_comments(path, list(enumerate(map(str.strip, text.split("\n")), 1)))
    filled = [place for place, (_, line) in enumerate(lines) if line]
    lines = lines[filled[0] : filled[-1] + 1] if filled else []
    # A blank line may stand for an unused class, so it is refused unless every label has one.
    if not any(line for _, line in lines[1::2]):
        lines = lines[::2]
    for number, line in lines:
        if not line:
            raise ValueError(f"line {number} is blank; remove it, or name that class")
    names = [line for _, line in lines]
    matches = (re.fullmatch(r"([0-9]+)\s*[\s,;:]\s*(.+)", name) for name in names)
    pairs = [(match[1], match[2]) for match in matches if match]
    numbers = {_number(number) for number, _ in pairs}
    if not names or len(numbers) < len(names):
        return names
    if 0 not in numbers:
        message = "%s: no line is numbered 0, so %s was read as a whole name; if these are class "
        _log.warning(message + "numbers, count them from 0", path, brief(names[0]))
        return names
    message = "%s: %s was read as class %s, named %s; if the numbers are part of the names, %s"
    _log.warning(message, path, brief(names[0]), pairs[0][0], brief(pairs[0][1]), _AS_JSON)
    return _in_order(pairs)


def _from_table(path: Path, text: str) -> list[str]:
    """A column of names, perhaps with a column of class numbers, other columns and a header."""
    lines = _without_comments(path, list(numbered_rows(text)))
    lines = [(number, line) for number, line in lines if not re.fullmatch(WRAPPING, line)]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for _, line in lines))
    rows = {number: cells for number, line in lines if any(cells := split_cells(line, delimiter))}
    header, body = _split_header(path, rows)
    width = max(map(len, [header, *body]))
    header, *body = [row + [""] * (width - len(row)) for row in (header, *body)]
    if not body:
        return []
    columns, headings = list(zip(*body, strict=True)), list(map(heading, header))
    name = _name_column(columns, headings)
    # A column is of numbers even if a few are mistyped, so that those are refused.
    numeric = [
        at
        for at, cells in enumerate(columns)
        if at != name and 2 * sum(_number(cell) is not None for cell in cells) >= len(cells)
    ]
    if not numeric:
        return list(columns[name])
    headed = [at for word in _NUMBER_HEADINGS for at in numeric if headings[at] == word]
    usable = [at for at in (*headed, *numeric) if _counts_from_zero(columns[at])]
    number = (*usable, *headed, *numeric)[0]
    numbers = [cell or str(place) for place, cell in enumerate(columns[number])]
    labels = _in_order(list(zip(numbers, columns[name], strict=True)))
    # A column under a heading such as `id` is in doubt only beside another such column.
    rivals = headed if number in headed else (*headed, *usable)
    if any(columns[at] != columns[number] for at in rivals):
        message = "%s: the class numbers were read from column %d; to use another, remove that one"
        _log.warning(message, path, number + 1)
    return labels


def _counts_from_zero(cells: Sequence[str]) -> bool:
    return set(map(_number, cells)) == set(range(len(cells)))


def _name_column(columns: Sequence[Sequence[str]], headings: list[str]) -> int:
    """The place of the column that is headed as names, or else of the only one with words."""
    headed = [headings.index(word) for word in _NAME_HEADINGS if word in headings]
    # A column such as `class` may hold the class numbers.
    named = [at for at in headed if "name" in headings[at] or not _counts_from_zero(columns[at])]
    worded = [
        at for at, cells in enumerate(columns) if any(c and _number(c) is None for c in cells)
    ]
    if named or len(worded) == 1:
        return (named or worded)[0]
    if not worded and (headed or len(columns) == 1):
        return headed[0] if headed else 0
    row = brief([cells[0] for cells in columns])
    advice = "head that column `name`, and quote a name that holds the delimiter"
    raise ValueError(f"the row {row} has no one name; {advice}")


def _split_header(path: Path, rows: dict[int, list[str]]) -> tuple[list[str], list[list[str]]]:
    """A table's header, which is empty if it has none, and the rows of its classes.

    `rows` holds the rows that are not blank, by their line numbers.
    """
    numbers, table = list(rows), list(rows.values())
    filled = [sum(map(bool, row)) for row in table]
    has_number = [any(_number(cell) is not None for cell in row) for row in table]
    headers = [
        at
        for at, row in enumerate(table[:10])
        if not has_number[at] and any(heading(cell) in _NAME_HEADINGS for cell in row)
    ]
    if not headers:
        if table and filled[0] == 1 and heading(table[0][0]) == "id" and all(has_number[1:]):
            raise ValueError("it has class numbers but no names; add a column headed `name`")
        # Rows above a numbered table are titles, or a header in words that are not known here.
        first = has_number.index(True) if any(has_number) else 0
        numbered = all(has_number[first:]) and min(filled[first:], default=0) > 1
        return [], table[first if numbered else 0 :]
    at = max(headers, key=lambda at: filled[at])
    if max(filled[at:]) > 1 or not table[at][0]:
        return table[at], table[at + 1 :]
    # In a single column, a word such as "label" may as well be a class.
    word = brief(table[at][0])
    if at and numbers[at - 1] == numbers[at] - 1 and max(filled) == 1:
        message = "%s: %s on line %d was read as a class; if it is a heading, remove all above it"
        _log.warning(message, path, word, numbers[at])
        return [], table
    message = (
        "%s: %s on line %d was read as a heading; if it is a class, make `name` the first line"
    )
    if at or heading(table[at][0]) != "name":
        _log.warning(message, path, word, numbers[at])
    return table[at], table[at + 1 :]
