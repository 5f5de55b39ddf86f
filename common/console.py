"""Printing a command's answers and its progress. What is printed is data, and never markup."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from typing import Any, TextIO, cast

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from ..wire import Notice
from ..wire.results import to_json
from .output_files import naming
from .terminal import printable, printable_lines


class _SafeConsole(Console):
    """A console that spells out the escape codes in any str, a table's cells too."""

    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str(printable_lines(text), **style)

    def print(self, *objects: Any, **style: Any) -> None:
        with naming("standard error" if self.stderr else "standard output"):
            super().print(*objects, **style)


# Labels, paths and messages are data, so nothing in them is taken for markup.
_plain_console = partial(_SafeConsole, markup=False, highlight=False, emoji=False)
progress = _plain_console(stderr=True, soft_wrap=True)


def progress_bar() -> Progress:
    """A bar that counts files, and is shown only on a terminal."""
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), text)
    return Progress(*columns, console=progress, transient=True, disable=not progress.is_terminal)


def say(line: object) -> None:
    """Print one line of a command's answer, with its escape codes spelled out."""
    with naming("standard output"):
        print(printable(line), flush=True)


def say_json(value: object) -> None:
    """Print a value as JSON, which escapes control codes in its own way."""
    with naming("standard output"):
        print(to_json(value).decode(), flush=True)


def say_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], texts: Collection[str] = ()
) -> None:
    """Print a table. The columns named in `texts` may wrap, and the others hold numbers."""
    columns = (
        Column(name, overflow="fold")
        if name in texts
        else Column(name, justify="right", no_wrap=True)
        for name in headings
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # For a pipe or a file, a row stays on one line.
    _plain_console(width=None if sys.stdout.isatty() else 10_000).print(table)


def note(line: object) -> None:
    """Print one line about a command's progress, with its escape codes spelled out."""
    progress.print(printable(line))


def warn(warning: Notice, about: str = "") -> None:
    """Print a warning. `about` goes before its message, and says which file it is about."""
    note(f"warning: {warning.code}: {about}{warning.message}")


class _SafeStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable_lines(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def safe_printing() -> Iterator[None]:
    """Spell out the escape codes in whatever other code, such as a handler or Ray, prints."""
    out, errors = (cast(TextIO, _SafeStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(errors):
        yield
