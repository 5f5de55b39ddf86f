"""Options in a query string. A worker reads them from a header, so they are moved there."""

from __future__ import annotations

from dataclasses import fields
from urllib.parse import quote, urlencode

from ...wire import Notice, Options
from ...wire.options import HEADER, IGNORED_HEADER, ignored, query_pairs

OPTIONS_HEADER = HEADER.lower()
OPTION_NAMES = tuple(option.name for option in fields(Options))
_MOST_WARNINGS, _LONGEST_NAME = 5, 60
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))


def escaped(text: str) -> str:
    """A header or a query in ASCII. Servers read one as Latin-1, but curl sends UTF-8."""
    return quote(text, _PRINTABLE, "latin-1")


def move_options(query: str, headers: dict[str, str]) -> list[Notice]:
    """Add the query's options to the header, and give a warning for each other parameter."""
    known, unknown = [], []
    for name, value in query_pairs(query):
        if name == "options":
            known.append(escaped(value.encode().decode("latin-1")).lstrip("?"))
        elif name in OPTION_NAMES:
            known.append(urlencode({name: value}, safe=",:|"))
        else:
            unknown.append(name)
    if known:
        headers[OPTIONS_HEADER] = "&".join(filter(None, [headers.get(OPTIONS_HEADER), *known]))
    unknown = [name[:_LONGEST_NAME] for name in dict.fromkeys(unknown)][:_MOST_WARNINGS]
    if unknown:
        headers[IGNORED_HEADER] = urlencode(dict.fromkeys(unknown, ""))
    return [ignored(name) for name in unknown]


def asks_to_describe(*queries: str) -> bool:
    return any("describe" in dict(query_pairs(query)) for query in queries if "describe" in query)
