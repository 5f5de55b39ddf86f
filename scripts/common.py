"""What the commands share: flags, consoles, and the error for a user's mistake."""

from __future__ import annotations

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from ..client.outputs.saving import naming
from ..client.outputs.terminal import printable, printable_lines
from ..media.textfiles import read_text
from ..wire import Options, values

DEFAULT_URL = "http://127.0.0.1:8080"
DEFAULT_STORE = Path("model_store")

Name = Annotated[str, typer.Argument(help="The served model or workflow")]
Url = Annotated[str, typer.Option(help="The server's inference address", envvar="FRAMELANE_URL")]
Workflow = Annotated[bool, typer.Option("--workflow", help="NAME is a workflow")]
Token = Annotated[
    str | None, typer.Option(help="The server's inference token", envvar="FRAMELANE_TOKEN")
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        help="A file that holds the token, or serve's key file", exists=True, dir_okay=False
    ),
]
Store = Annotated[Path, typer.Option(help="The folder of archives")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON")]


class _SafeConsole(Console):
    """A console that spells out the escape codes in any str, a table's cells too."""

    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str(printable_lines(text), **style)

    def print(self, *objects: Any, **style: Any) -> None:
        with naming("standard error" if self.stderr else "standard output"):
            super().print(*objects, **style)


# Labels, paths and messages are data, so nothing in them is taken for markup.
results = _SafeConsole(markup=False, highlight=False, emoji=False)
progress = _SafeConsole(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar() -> Progress:
    """A bar that counts files, and is shown only on a terminal."""
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), text)
    return Progress(*columns, console=progress, transient=True, disable=not progress.is_terminal)


def say(line: object) -> None:
    """Print one line of a command's answer, with its escape codes spelled out."""
    with naming("standard output"):
        print(printable(line), flush=True)


def say_json(text: str) -> None:
    """Print JSON as it is. It escapes control codes in its own way."""
    with naming("standard output"):
        print(text, flush=True)


def note(line: object) -> None:
    """Print one line about a command's progress, with its escape codes spelled out."""
    progress.print(printable(line))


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


class UserError(Exception):
    """A mistake that the user can mend. It is printed as one line, with no traceback."""


def existing_file(meaning: str) -> Any:
    return typer.Option(help=meaning, exists=True, dir_okay=False)


def read_token(token: str | None, file: Path | None) -> str | None:
    """The token in `--token-file` if that was given, and else that of `--token` or its variable."""
    if file is None:
        return token
    text = read_text(file).strip()
    with suppress(ValueError, LookupError, TypeError):
        text = json.loads(text)["inference"]["key"]
    if len(text.split()) != 1 or text.startswith("{"):
        raise UserError(f"{file} must hold one token, as `framelane token add NAME` prints it")
    return text


def need_server_extra(command: str) -> None:
    for module in ("torch", "ts", "onnxruntime"):
        if find_spec(module) is None:
            raise UserError(
                f"{command} needs the server extra, and {module} is missing; "
                """run pip install ".[server]" in Framelane's folder"""
            )


def _placeholder(annotation: object) -> str:
    """What --help shows for an option's value. Typer gets it as text, for `Options` to check."""
    match re.findall(r"\w+", str(annotation)):
        case ["int" | "float" as number, *_]:
            return f"<{number}>"
        case ["tuple", "int" | "float" as number, *_]:
            return f"<{number},...>"
    return "<text>"


def with_options(*left_out: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each request option. It gets them checked, as `options`."""
    offered = [option for option in fields(Options) if option.name not in ("describe", *left_out)]

    def parameter(name: str, is_flag: bool, meaning: str, holds: object) -> inspect.Parameter:
        flag = f"--{name.replace('_', '-')}"
        shown = None if is_flag else _placeholder(holds)
        option = typer.Option(flag, help=meaning, metavar=shown, rich_help_panel="Request options")
        annotation: Any = Annotated[bool, option] if is_flag else Annotated[str | None, option]
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(
            name, kind, default=False if is_flag else None, annotation=annotation
        )

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            options = Options.parse(
                {option.name: given.pop(option.name) or None for option in offered}
            )
            command(**given, options=options)

        signature = inspect.signature(command, eval_str=True)
        own = [p for p in signature.parameters.values() if p.name != "options"]
        added = [
            parameter(o.name, o.metadata["check"] is values.flag, o.metadata["meaning"], o.type)
            for o in offered
        ]
        run.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return run

    return decorate
