"""Making text safe to show. A terminal obeys the escape codes in a label or a file's name."""

from __future__ import annotations

import logging
import re

# Control codes but the tab, the marks that reverse a line, and the stand-ins for raw bytes.
_OBEYED = re.compile(r"[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    r"""`text` as one line, with each control code spelled out, as in \x1b."""
    return _OBEYED.sub(lambda code: ascii(code[0])[1:-1], str(text))


def printable_lines(text: object) -> str:
    """The same as `printable`, but line ends stay."""
    return "\n".join(map(printable, str(text).split("\n")))


def printable_record(record: logging.LogRecord) -> bool:
    """A logging filter that makes each message printable."""
    record.msg, record.args = printable(record.getMessage()), ()
    return True
