"""framelane analyse."""

from __future__ import annotations

import re
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from ... import analysis
from ...analysis.replay import OPTIONS
from ...client.outputs.predictions import read_predictions
from ...client.outputs.summaries import event_line, summary_lines
from ...common.console import note, say, say_json
from ...common.errors import UserError
from ...wire import Options
from ...wire.results import to_json
from ..flags import AsJson, with_options


@with_options(*(option.name for option in fields(Options) if option.name not in OPTIONS))
def analyse(
    file: Annotated[
        Path, typer.Argument(help="A reply as JSON, or the results that stream wrote to --out")
    ],
    options: Options,
    size: Annotated[
        str | None, typer.Option(help="The frame's size, such as 1280x720, if the file lacks it")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Track and count in stored results, with no model and no server."""
    given, stored = _height_and_width(size) if size else None, read_predictions(file)
    for name, prediction in stored.items():
        if (options.lines or options.zones) and not (given or prediction.source.width):
            raise UserError(
                f"{file} does not say how large its frames were, which lines and zones need; "
                "give their width and height, as in --size 1280x720"
            )
        found = analysis.analyse(prediction, given, **options.given())
        prefix = f"{name}: " if len(stored) > 1 else ""
        if as_json:
            say_json(to_json(found.to_dict()).decode())
        else:
            events = [event for result in found.results for event in result.events]
            events.sort(key=lambda event: event.get("time") or 0)
            for line in [*map(event_line, events), *summary_lines(found.summary or {})]:
                say(prefix + line)
        for warning in found.warnings:
            note(f"warning: {prefix}{warning.code}: {warning.message}")


def _height_and_width(size: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,5})\s*[xX]\s*([1-9]\d{0,5})\s*", size)):
        raise UserError(f"--size is {size}, but must be a width and a height, such as 1280x720")
    return int(match[2]), int(match[1])
