"""The text of a list file as rows of cells, however it was saved."""

from __future__ import annotations

import codecs
import csv
import re
import unicodedata
from pathlib import Path

from ...wire import InputError

DELIMITERS = ("\t", ";", ",", "|")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# A line, or several where a whole quoted cell holds line ends, as a spreadsheet's notes do.
_ROW = re.compile(r'((?:(?<![^,;\t\n])"(?:[^"]|""){0,2000}+"(?![^,;\t\n])|[^\n])*+)\n')
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a\0"))


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    with path.open("rb") as file:
        head = file.read(4096)
        encoding = next((name for mark, name in _MARKS if head.startswith(mark)), None)
        if encoding is None and len(head) > 3:
            zeros = {"utf-16-le": head[1::2].count(0), "utf-16-be": head[::2].count(0)}
            encoding = next((name for name in zeros if zeros[name] > 0.4 * len(head)), None)
        if encoding is None and len(re.findall(rb"[\0-\x08]", head.rstrip(b"\0"))) > 3:
            sheet = path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers")
            advice = "save it as CSV" if sheet else "give a folder, a list file or tar shards"
            raise InputError("unsupported", f"{path} is not a text file; {advice}")
        data = head + file.read()
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = data.decode(encoding or "cp1252", "replace")
    rows, number = [], 1
    for row in _ROW.findall(re.sub(r"\r\n?", "\n", text.translate(_INVISIBLE)) + "\n"):
        if not _is_noise(row):
            rows.append((number, row.replace("\n", " ")))
        number += row.count("\n") + 1
    return rows


def _is_noise(line: str) -> bool:
    # "#1.mp4" is a file, and "# 1.mp4" a comment. "sep=;" is a hint for Excel.
    return bool(re.fullmatch(r"""[\s,;|"=-]*|\s*#+(\s.*)?|```\w*|"?sep=.?"?\W*""", line))


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line. Each line is read alone, so a stray quote cannot swallow the next."""
    try:
        [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        cells = line.split(delimiter)
    cells = [unquote(cell) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def unquote(cell: str) -> str:
    cell = cell.strip()
    quoted = re.fullmatch(r"""=?"(.*)"|'(.*)'|\u201c(.*)\u201d""", cell)
    return (quoted[quoted.lastindex or 0] if quoted else cell).strip()


def plain_label(text: str) -> str:
    """Spreadsheets, pandas and numpy write the class number 3 as 3.0 or 3.000e+00."""
    digits = unicodedata.normalize("NFKC", text).replace(",", ".")
    if re.fullmatch(r"[0-9]+\.0+|[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2}", digits):
        return str(int(float(digits))) if float(digits).is_integer() else text
    return digits if digits.isdecimal() else text


def parse_number(text: str) -> float:
    """A number with a decimal point or comma, or a time such as 1:02.5. Raises ValueError."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(f"could be {text.replace(',', '')} or {text.replace(',', '.')}; write one")
    pieces = text.replace(",", ".").removeprefix("+").removesuffix("s").strip().split(":")
    digits = r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"
    if len(pieces) > 3 or not all(re.fullmatch(digits, piece) for piece in pieces):
        raise ValueError("is not a number of 0 or more; write it as 62.5 or 1:02.5")
    return float(sum(float(piece) * 60**power for power, piece in enumerate(reversed(pieces))))
