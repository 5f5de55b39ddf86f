"""framelane watch"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...client.client import DEFAULT_URL
from ...common.console import note, say
from ...common.errors import UserError
from ..flags import Token, TokenFile, Url
from ..signals import stopped_by_signals, warnings_shown

if TYPE_CHECKING:
    from ...watch.config import WatchConfig


def watch(
    file: Annotated[Path, typer.Argument(help="The YAML file of cameras; see docs/watch.md")],
    *,
    check: Annotated[bool, typer.Option("--check", help="Only check the file")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
    token_file: TokenFile = None,
    duration: Annotated[
        float | None, typer.Option(help="Stop after this many seconds", min=0.1)
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(help="Write the counts here as JSON at the end")
    ] = None,
) -> None:
    """Watch the cameras in a file, and send their alerts. Saving the file applies it."""
    from ...client.events import delivery_lines
    from ...client.outputs.status import warning_lines
    from ...common.output_files import OutputFiles
    from ...watch.config import ServerAddress, read_config
    from ...watch.fleet import Fleet, store_folder

    server = ServerAddress(url, token, str(token_file) if token_file else None)
    if check:
        config = read_config(file, server)
        _describe(config)
        say(config.variables.hide(f"events are stored in {store_folder(file, config)}"))
        return
    counts = OutputFiles([file], note).add(summary, "--summary") if summary else None
    with warnings_shown(), closing(Fleet(file, server)) as fleet, stopped_by_signals(fleet.stop):
        try:
            fleet.run(duration)
        finally:
            final = fleet.summary()
            for name, camera in final["cameras"].items():
                note(_in_words(name, camera))
                for line in warning_lines(camera):
                    note(f"{name}: {line}")
            for line in delivery_lines(final["receivers"]):
                note(fleet.config.variables.hide(line))
            if counts:
                counts.write(f"{json.dumps(final, indent=2)}\n".encode())
    cameras = final["cameras"].values()
    if cameras and all(camera["error"] and not camera["answered"] for camera in cameras):
        raise UserError("no camera gave an answer; the warnings say why")


def _describe(config: WatchConfig) -> None:
    """Print what the file was taken to mean."""
    for name, camera in config.cameras.items():
        parts = [f"model {camera.feed.model}"]
        for kind in ("lines", "zones"):
            if shapes := camera.feed.keywords.get(kind):
                parts.append(f"{kind} {', '.join(shapes)}")
        if camera.clips:
            parts.append(
                f"clips from {camera.clips.before:g} s before to {camera.clips.after:g} s after"
            )
        if not camera.rules:
            parts.append("every event is sent" if camera.rules is None else "no event is sent")
        say(f"{name}: {'; '.join(parts)}")
        for alert, rule in (camera.rules or {}).items():
            say(f"  {alert}: {rule.in_words()}")
    for receiver in config.receivers.values():
        say(config.variables.hide(f"events go to {receiver.shown}"))
    for warning in config.warnings:
        note(f"warning: {config.variables.hide(warning)}")


def _in_words(name: str, counts: Mapping[str, Any]) -> str:
    words = f"{name}: {counts['answered']} of {counts['captured']} frames answered"
    words += f", {counts['events']} events"
    if counts["quieted"]:
        words += f", {counts['quieted']} more in quiet periods"
    return f"{words}; {counts['error']}" if counts["error"] else words
