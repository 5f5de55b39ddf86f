"""framelane stream"""

from __future__ import annotations

import json
import sys
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.live import Live

from ...client.client import DEFAULT_URL, open_client
from ...client.events import delivery_lines
from ...client.flow.settings import StreamSettings
from ...client.outputs.status import LiveTable, summary_lines
from ...client.outputs.tables import Names, Tables
from ...client.outputs.writers import json_line
from ...common.console import progress
from ...common.errors import UserError
from ...common.output_files import naming
from ...media.threads import spare_opencv_threads
from ...wire import Options, Result
from ..flags import (
    Attributes,
    Name,
    Token,
    TokenFile,
    Url,
    Workflow,
    with_flags,
    with_options,
    with_tables,
)
from ..signals import stopped_by_signals, warnings_shown


def _output(meaning: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning, rich_help_panel="Output")


@with_tables
@with_options("stream", "auto_rate")
@with_flags([each for each in fields(StreamSettings) if "panel" in each.metadata], "settings", dict)
def stream(
    name: Name,
    sources: Annotated[
        list[str],
        typer.Argument(
            help="Webcam numbers or devices, RTSP, MJPEG or HLS addresses, video files, "
            "folders or quoted globs of images, or - for stdin"
        ),
    ],
    *,
    url: Url = DEFAULT_URL,
    workflow: Workflow = False,
    token: Token = None,
    token_file: TokenFile = None,
    out: Annotated[
        Path | None, _output("Write results here: CSV if it ends in .csv, else JSON Lines")
    ] = None,
    resume: Annotated[
        bool, _output("Carry on from the results that are in --out", "--resume")
    ] = False,
    summary: Annotated[Path | None, _output("Write the counts here as JSON")] = None,
    attributes: Attributes = None,
    settings: dict[str, Any],
    options: Options,
    tables: Tables,
) -> None:
    """Answer the frames of cameras and files as they come."""
    if resume and out is None:
        raise UserError("--resume carries on in a file of results; name it with --out")
    spare_opencv_threads()
    with ExitStack() as stack:
        stack.enter_context(warnings_shown())
        running = stack.enter_context(open_client(url, token, token_file)).stream(
            name,
            sources,
            workflow=workflow,
            attributes=attributes or None,
            on_record=tables.add if tables else None,
            **settings,
            **options.given(),
        )
        stack.callback(running.close)
        # All are checked now, so that a wrong path is not found out after a week.
        outputs = running.files
        if out is None and Path("/dev/stdout").exists():
            outputs.add("/dev/stdout", "standard output")  # it may be redirected to a file
        saved = out and stack.enter_context(closing(running.open_results(out, resume=resume)))
        totals = outputs.add(summary, "--summary") if summary else None
        each = running.summary()["sources"]
        tables.open(outputs, Names.of(next(iter(each.values())).get("summary", {})), len(each))
        for source in (source for source in each if "resumed" in each[source]):
            tables.see(source, Result(index=0, time=options.start or 0))  # the earlier run saw it
        if running.preview_url:
            progress.print(f"preview at {running.preview_url}")
        # On a terminal the table stands in for lines that would scroll by too fast to read.
        quiet = out is None and sys.stdout.isatty() and progress.is_terminal
        stack.enter_context(stopped_by_signals(running.stop))
        ended_well = False
        try:
            with ExitStack() as view:
                if progress.is_terminal:
                    view.enter_context(
                        Live(LiveTable(running.status), console=progress, redirect_stdout=False)
                    )
                for result in running:
                    tables.follow(result, running.summary)
                    if saved:
                        saved.write(result)
                    elif not quiet:
                        with naming("standard output"):
                            sys.stdout.write(json_line(result))
                            sys.stdout.flush()
            if saved:
                saved.finish()
            ended_well = True
        finally:
            running.close()
            final = running.summary()
            has_results = ended_well or final["answered"] or final["failed"]
            if totals and (has_results or not totals.has_earlier):
                totals.write(f"{json.dumps(final, indent=2)}\n".encode())
            if has_results:
                tables.name_lines(final)
                tables.close()
            if final["captured"]:
                delivered = delivery_lines(final.get("receivers", {}))
                progress.print("\n".join([*summary_lines(final), *delivered]))
        if quiet and not tables:
            progress.print("To keep the results, add --out FILE or redirect the output.")
        if final["failed"] and not final["answered"]:
            raise UserError("every frame failed; the results say why")
