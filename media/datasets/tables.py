"""What the cells of a list file mean: paths, labels and times, as spreadsheets write them."""

from __future__ import annotations

import re
import unicodedata

from ...common.text_files import split_cells

DELIMITERS = ("\t", ";", ",", "|")


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line, without their quotes and without the empty ones at its end."""
    cells = [unquote(cell) for cell in split_cells(line, delimiter)]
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
