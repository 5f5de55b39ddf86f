"""Options in a query string. A worker reads them from a header, so they are moved there."""

from __future__ import annotations

from dataclasses import fields
from urllib.parse import urlencode

from ...wire import Options
from ...wire.options import IGNORED_HEADER, ignored, query_pairs
from .calls import Call, escaped

OPTION_NAMES = tuple(option.name for option in fields(Options))
_MOST_WARNINGS, _LONGEST_NAME = 5, 60


def move_options(call: Call, reply_headers: dict[str, str]) -> None:
    """Move the query's options to the header, and warn of each other parameter."""
    known, unknown = [], []
    for name, value in query_pairs(call.query):
        if name == "options":
            known.append(escaped(value.encode().decode("latin-1")).lstrip("?"))
        elif name in OPTION_NAMES:
            known.append(urlencode({name: value}, safe=",:|"))
        else:
            unknown.append(name)
    call.query = ""
    call.add_options(*known)
    if unknown := [name[:_LONGEST_NAME] for name in dict.fromkeys(unknown)][:_MOST_WARNINGS]:
        call.headers[IGNORED_HEADER] = urlencode(dict.fromkeys(unknown, ""))
        said = " / ".join(ignored(name).message for name in unknown)
        reply_headers["framelane-warning"] = said.encode("ascii", "backslashreplace").decode()
