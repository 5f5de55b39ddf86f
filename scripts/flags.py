"""What the commands share: their flags."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from ..client.outputs.tables import Tables, TableSettings
from ..common.errors import UserError
from ..wire import Options, values
from ..wire.fields import checks_of

DEFAULT_STORE = Path("model_store")

Command = Callable[..., None]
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
Store = Annotated[Path, typer.Option(help="The folder of archives", envvar="FRAMELANE_STORE")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON")]
StoredResults = Annotated[
    Path, typer.Argument(help="A reply as JSON, or the results that stream wrote to --out")
]
FrameSize = Annotated[
    str | None, typer.Option(help="The frame's size, such as 1280x720, if the file lacks it")
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        "--attribute",
        help="Ask a second model about each object, as "
        "'colour=siglip?prompts=a red car|a white car'; may repeat",
        metavar="<name=model>",
        rich_help_panel="Objects",
    ),
]


def existing_file(meaning: str) -> Any:
    return typer.Option(help=meaning, exists=True, dir_okay=False)


def frame_size(text: str | None) -> tuple[int, int] | None:
    """The height and width that --size gives."""
    match = re.fullmatch(r"\s*([1-9]\d{0,5})\s*[xX]\s*([1-9]\d{0,5})\s*", text or "")
    if text and not match:
        raise UserError(f"--size is {text}, but must be a width and a height, such as 1280x720")
    return (int(match[2]), int(match[1])) if match else None


def with_options(*left_out: str, only: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each request option. It gets them checked, as `options`."""
    names = {*(only or checks_of(Options))} - {"describe", *left_out}
    return with_flags(
        [each for each in fields(Options) if each.name in names], "options", Options.parse
    )


def with_tables(command: Command) -> Command:
    """Give a command --objects, --counts and their like. It gets them checked, as `tables`."""
    return with_flags(fields(TableSettings), "tables", lambda given: Tables(**given))(command)


def with_flags(
    declared: Sequence[Field[Any]], keyword: str, gather: Callable[[dict[str, Any]], object]
) -> Callable[[Command], Command]:
    """Give a command a flag for each of these fields. It gets what `gather` makes of them."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            taken = {each: given.pop(each.name) for each in declared}
            changed = {
                each.name: value for each, value in taken.items() if value not in (_unset(each), "")
            }
            command(**given, **{keyword: gather(changed)})

        signature = inspect.signature(command, eval_str=True)
        own = [p for p in signature.parameters.values() if p.name != keyword]
        parameters = [*own, *map(_parameter, declared)]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def _unset(field: Field[Any]) -> Any:
    return bool(field.default) if field.metadata["check"] is values.flag else field.default or None


def _parameter(field: Field[Any]) -> inspect.Parameter:
    """Typer gets a value as text, which the field's own check then reads."""
    name = field.name.replace("_", "-")
    holds: Any = str | None
    match re.findall(r"\w+", str(field.type)):
        case ["bool", *_]:
            name, holds, shown = f"{name}/--no-{name}" if field.default else name, bool, None
        case ["int" | "float" as number, *_]:
            shown = f"<{number}>"
        case ["tuple", "int" | "float" as number, *_]:
            shown = f"<{number},...>"
        case ["Path", *_]:
            shown = "<path>"
        case words:
            holds, shown = list[str] | None if words[0] == "Sequence" else holds, "<text>"
    shown, panel = (
        field.metadata.get("shown", shown),
        field.metadata.get("panel", "Request options"),
    )
    option = typer.Option(
        f"--{name}", help=field.metadata["meaning"], metavar=shown, rich_help_panel=panel
    )
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(
        field.name, kind, default=_unset(field), annotation=Annotated[holds, option]
    )
