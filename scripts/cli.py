"""The entry point: the commands, and one clear line for a user's mistake."""

from __future__ import annotations

import importlib
import io
import logging
import os
import pkgutil
import signal
import sys
import traceback
from importlib import metadata
from typing import Annotated

import typer

from ..client import ServerError
from ..common.console import say
from ..common.errors import UserError
from ..common.terminal import printable, printable_lines
from ..wire import InputError
from ..wire.errors import ConfigError
from . import commands
from .variables import CommandWithVariables

app = typer.Typer(
    help="Serve models on video: a timed answer for each frame.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Each module of `commands` defines a function, or a group of them, under its own name.
for module in pkgutil.iter_modules(commands.__path__):
    command = getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=module.name)
    elif module.name in ("serve", "watch"):
        app.command(cls=CommandWithVariables)(command)
    else:
        app.command("eval" if module.name == "evaluate" else module.name)(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"framelane {metadata.version('framelane')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version")


@app.callback()
def _shared_flags(version: Annotated[bool, _VERSION] = False) -> None:
    pass


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


def main() -> None:
    if logging.lastResort:  # it prints the warnings that no command shows in its own way
        logging.lastResort.setFormatter(_SafeFormatter())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal cannot show
    # These end a command as Ctrl-C does, so that it removes its drafts and temporary folders.
    for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(number) == signal.SIG_DFL:  # under nohup, SIGHUP stays ignored
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app()
    except InputError as error:
        _fail(f"{error.code}: {error}")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (UserError, ConfigError, ServerError) as error:
        _fail(str(error))
    except Exception:
        sys.exit(printable_lines(traceback.format_exc().rstrip()))


def _fail(message: str) -> None:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and complain a second time
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(f"error: {printable(' '.join(message.split()))}")
