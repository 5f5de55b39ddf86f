"""What the commands share: their flags."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from ..common.errors import UserError
from ..wire import Options, values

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


def _survey(meaning: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=meaning, metavar=metavar, rich_help_panel="Objects")


ObjectsFile = Annotated[Path | None, _survey("Write a row for each object here, as CSV")]
CountsFile = Annotated[Path | None, _survey("Write the crossings in each interval here, as CSV")]
Interval = Annotated[str | None, _survey("The interval for --counts, if not 15m", metavar="<time>")]
StartTime = Annotated[
    str | None, _survey('When the recording begins, such as "2026-05-04 07:30"', metavar="<time>")
]
Attributes = Annotated[
    list[str] | None,
    _survey(
        "Ask a second model about each object, as 'colour=siglip?prompts=a red car|a white car'; "
        "may repeat",
        "--attribute",
        metavar="<name=model>",
    ),
]


def existing_file(meaning: str) -> Any:
    return typer.Option(help=meaning, exists=True, dir_okay=False)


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
