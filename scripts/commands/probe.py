"""framelane probe."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from ... import media
from ...common.console import say, say_json
from ..flags import AsJson


def probe(
    file: Annotated[Path, typer.Argument(help="A video or images, or - for standard input")],
    as_json: AsJson = False,
) -> None:
    """Say what a file holds, as the server would see it."""
    facts = media.probe(sys.stdin.buffer if str(file) == "-" else file)
    if as_json:
        say_json(facts.to_dict())
        return
    lines = {
        "kind": facts.kind,
        "frames": facts.frames,
        "size": f"{facts.width}x{facts.height}",
        "duration": facts.duration and f"{facts.duration:.2f} s",
        "fps": facts.fps and f"{facts.fps:g}",
        "format": facts.codec and f"{facts.codec} in {facts.container}",
        "keyframes": facts.keyframes and len(facts.keyframes),
    }
    for name, value in lines.items():
        if value:
            say(f"{name:<10} {value}")
    for warning in facts.warnings:
        say(f"{'warning':<10} {warning.code}: {warning.message}")
