"""Taking a command's flags from the environment."""

from __future__ import annotations

import os
import re
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from ..common.errors import UserError

# Flags that answer one question in two ways. One that is typed sets the other's variable aside.
_RIVALS = {"--no-auth": "tokens", "--tokens": "auth", "--token": "token_file"}


def is_from_variable(context: typer.Context, name: str) -> bool:
    """Whether the parameter `name` has its value from its variable, and not from its flag."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "ENVIRONMENT"


class CommandWithVariables(TyperCommand):
    """A command each of whose flags has a variable, such as FRAMELANE_TLS_KEY for --tls-key."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        options = (each for each in self.params if isinstance(each, TyperOption))
        self._flags = {f"FRAMELANE_{each.name}".upper(): each for each in options}
        for variable, flag in self._flags.items():
            flag.envvar = variable

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for variable in self._flags.keys() & os.environ.keys():
            text = os.environ[variable].strip()
            # Kubernetes sets this in every pod, if a service is named framelane.
            if variable == "FRAMELANE_PORT" and text.startswith("tcp://"):
                text = ""
            is_list = self._flags[variable].multiple
            os.environ[variable] = text.replace(",", " ") if is_list else text
        typed = {word.partition("=")[0] for word in args}
        for flag in typed & _RIVALS.keys():
            os.environ.pop(f"FRAMELANE_{_RIVALS[flag]}".upper(), None)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """An error that speaks of a flag, or of its value, also names the variable behind it."""
        try:
            return super().invoke(ctx)
        except UserError as error:
            named = [
                variable
                for variable, flag in self._flags.items()
                if is_from_variable(ctx, str(flag.name))
                and any(
                    _mentions(str(error), each)
                    for each in (*flag.opts, *flag.secondary_opts, os.environ[variable])
                )
            ]
            if not named:
                raise
            raise UserError(f"{error} (the environment sets {', '.join(named)})") from None


def _mentions(message: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w.-])", message))
