"""framelane token."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ...common.console import note, say
from ...common.errors import UserError
from ...web.tokens import DEFAULT_TOKENS, editing_tokens, new_token, read_tokens
from ...wire import values

token = typer.Typer(
    help="Add, list and remove named tokens. A running server takes each change up at once.",
    no_args_is_help=True,
)

TokenName = Annotated[str, typer.Argument(help="Who or what holds the token, such as gate-camera")]
Tokens = Annotated[
    Path, typer.Option(help="The file of named tokens", dir_okay=False, envvar="FRAMELANE_TOKENS")
]


@token.command()
def add(name: TokenName, tokens: Tokens = DEFAULT_TOKENS) -> None:
    """Make a token and print it. Only its hash is kept, so it cannot be shown again."""
    if not name.strip() or not name.isprintable():
        raise UserError(f"{name!r} cannot name a token; use printable text, such as gate-camera")
    made, entry = new_token()
    with editing_tokens(tokens) as entries:
        if name in entries:
            raise UserError(
                f"{tokens} has a token named {name}; choose another name, or remove that one first"
            )
        entries[name] = entry
    say(made)


@token.command("list")
def list_names(tokens: Tokens = DEFAULT_TOKENS) -> None:
    """Print each token's name, and when it was added."""
    entries = read_tokens(tokens)
    if not entries:
        note(f"{tokens} holds no token; run: framelane token add NAME")
    width = max(map(len, entries), default=0)
    for name, entry in entries.items():
        say(f"{name:<{width}}  {entry['added']}")


@token.command()
def remove(name: TokenName, tokens: Tokens = DEFAULT_TOKENS) -> None:
    """Remove a token, which stops working with its next request."""
    with editing_tokens(tokens) as entries:
        if name not in entries:
            hint = values.suggest(name, entries) if entries else "it holds none"
            raise UserError(f"{tokens} has no token named {name}; {hint}")
        del entries[name]
