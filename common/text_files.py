"""Reads the text files that people write: as text, or as lines and cells."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ..wire import InputError
from ..wire.errors import brief

_log = logging.getLogger("framelane")

# Control codes, and a byte-order mark that is not at the start, as in files that were joined.
_NOT_TEXT = re.compile("[\0-\x08\x1a\ufeff]")
# A line, or several where a whole quoted cell holds line ends, as a spreadsheet's notes do.
_ROW = re.compile(r'((?:(?<![^,;\t\n])"(?:[^"]|""){0,2000}+"(?![^,;\t\n])|[^\n])*+)\n')
# Excel's hint of the delimiter, or a code fence that was copied along.
WRAPPING = r'"?sep=.?"?\W*|```\w*'
# Also a blank row, a rule or a comment. "#1.mp4" is a file, and "# 1.mp4" a comment.
_NO_DATA = re.compile(rf'[\s,;|"=-]*|\s*#+(\s.*)?|{WRAPPING}')


def read_text(path: Path) -> str:
    """The text of a user's file, with plain line ends. Raises InputError if it is not text."""
    # Imported here, because archives carry this module but never read a user's file.
    from bs4.dammit import UnicodeDammit

    # Statistical detectors misread a few short names, so the encodings are tried in a fixed order.
    decoded = UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = io.StringIO(decoded.unicode_markup, newline=None).read()
    encoding = str(decoded.original_encoding)
    if odd := _NOT_TEXT.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        raise InputError(
            "unsupported",
            f"{path} is not a text file, since line {line} holds {odd[0]!a}; save it as UTF-8, or "
            "if it is a spreadsheet, save it as CSV",
        )
    if not encoding.startswith(("utf", "windows-1252")) or decoded.contains_replacement_characters:
        message = f"{path} is not in UTF-8, UTF-16 or Windows-1252, and its encoding is unclear"
        raise InputError("unsupported", f"{message}; save it as UTF-8")
    if not encoding.startswith("utf") and (word := re.search(r"\w*[^\0-\x7f]\w*", text)):
        message = "%s is not UTF-8, so it was read as %s; if %s is wrong, save the file as UTF-8"
        _log.warning(message, path, encoding, brief(word[0]))
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines of a file that are neither blank nor comments, each with its line number."""
    rows = numbered_rows(read_text(path))
    return [(number, row) for number, row in rows if not _NO_DATA.fullmatch(row)]


def split_cells(line: str, delimiter: str) -> list[str]:
    """The cells of a line. Each line is read alone, so a stray quote cannot swallow the next."""
    try:
        [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        message = f"the line {brief(line)} cannot be read ({error}); give one entry on each line"
        raise InputError("bad_request", message) from None
    return [cell.strip() for cell in cells]


def heading(cell: str) -> str:
    """A column's heading in a form that is the same for "Class name" and "class_name"."""
    return re.sub(r"[\W_]", "", cell.casefold())


def numbered_rows(text: str) -> Iterator[tuple[int, str]]:
    """Each row of a table, with the number of the line that it starts on."""
    number = 1
    for row in _ROW.findall(text + "\n"):
        yield number, row.replace("\n", " ")
        number += row.count("\n") + 1
