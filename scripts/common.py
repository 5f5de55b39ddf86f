"""What the commands share: flags, consoles, and the error for a user's mistake."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from ..wire import Options

DEFAULT_URL = "http://127.0.0.1:8080"
DEFAULT_STORE = Path("model_store")

Name = Annotated[str, typer.Argument(help="The served model or workflow")]
Url = Annotated[str, typer.Option(help="The server's inference address")]
Workflow = Annotated[bool, typer.Option("--workflow", help="NAME is a workflow")]
Token = Annotated[str | None, typer.Option(help="The server's inference token")]
Store = Annotated[Path, typer.Option(help="The folder of archives")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON")]

# Labels, paths and messages are data, so nothing in them is taken for markup.
results = Console(markup=False, highlight=False, emoji=False)
progress = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class UserError(Exception):
    """A mistake that the user can mend. It is printed as one line, with no traceback."""


def existing_file(meaning: str) -> Any:
    return typer.Option(help=meaning, exists=True, dir_okay=False)


def need_server_extra(command: str) -> None:
    for module in ("torch", "ts", "onnxruntime"):
        if find_spec(module) is None:
            raise UserError(
                f"{command} needs the server extra, and {module} is missing; "
                """run pip install ".[server]" in Framelane's folder"""
            )


def with_options(*left_out: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each request option. It gets them checked, as `options`."""
    offered = [option for option in fields(Options) if option.name not in ("describe", *left_out)]

    def parameter(name: str, is_flag: bool, meaning: str) -> inspect.Parameter:
        flag = f"--{name.replace('_', '-')}"
        option = typer.Option(flag, help=meaning, rich_help_panel="Request options")
        annotation: Any = Annotated[bool, option] if is_flag else Annotated[str | None, option]
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(
            name, kind, default=False if is_flag else None, annotation=annotation
        )

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            options = Options.parse({option.name: given.pop(option.name) for option in offered})
            command(**given, options=options)

        signature = inspect.signature(command, eval_str=True)
        own = [p for p in signature.parameters.values() if p.name != "options"]
        added = [parameter(o.name, o.default is False, o.metadata["meaning"]) for o in offered]
        run.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return run

    return decorate
