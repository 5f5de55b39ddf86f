"""framelane tune."""

from __future__ import annotations

import sys
import warnings
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ...common.console import note, say_json
from ...common.errors import UserError
from ...common.imports import need_server_extra
from ...media.threads import cores
from ...wire import values
from ..flags import DEFAULT_STORE, AsJson, Store


def tune(
    name: Annotated[str, typer.Argument(help="The packed model")],
    footage: Annotated[
        list[Path], typer.Argument(help="Videos, images or folders like those that it will see")
    ],
    store: Store = DEFAULT_STORE,
    agreement: Annotated[
        float, typer.Option(help="The least agreement with the untuned answers, from 0 to 1")
    ] = 0.99,
    workers: Annotated[
        int | None, typer.Option(min=1, help="What serve will be given, which decides the threads")
    ] = None,
    frames: Annotated[
        int | None,
        typer.Option(min=6, help="How many frames or clips to use; else 24 to 300, by its speed"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the fastest way to run a model on this processor that keeps its answers."""
    if not 0 <= agreement <= 1:
        raise UserError(f"--agreement is {agreement:g}, but must be from 0 to 1, such as 0.99")
    archive = _find_archive(store.absolute(), name)
    need_server_extra("tune")
    from ...server.setup import default_workers
    from ...tuning.archives import tune_archive
    from ...tuning.report import print_report

    if not find_spec("openvino") or not find_spec("nncf"):
        note("""bf16 and int8 need OpenVINO; run pip install ".[openvino]" in Framelane's folder""")
    threads = max(1, cores() // (workers or default_workers()))
    # A custom handler may print, and the runtimes warn each other of what they will deprecate.
    with (
        redirect_stdout(sys.stderr),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        report = tune_archive(archive, footage, agreement, threads, frames)
    if as_json:
        say_json(report)
    else:
        print_report(report)


def _find_archive(store: Path, name: str) -> Path:
    archives = {path.stem: path for path in store.glob("*.mar")}
    if (store / f"{name}.war").exists() and name not in archives:
        raise UserError(f"{name} is a workflow; tune each of its models by name")
    if name not in archives:
        hint = values.suggest(name, archives) if archives else "pack it first, or give --store"
        raise UserError(f"there is no {name}.mar in {store}; {hint}")
    return archives[name]
