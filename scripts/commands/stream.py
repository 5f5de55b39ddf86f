"""framelane stream"""

from __future__ import annotations

import json
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from ...client.client import DEFAULT_URL
from ...client.http.tokens import read_token
from ...common.console import progress
from ...common.errors import UserError
from ...wire import Options, Result
from ..flags import (
    Attributes,
    CountsFile,
    Interval,
    Name,
    ObjectsFile,
    StartTime,
    Token,
    TokenFile,
    Url,
    Workflow,
    with_options,
)
from ..signals import stopped_by_signals, warnings_shown


def _flag(panel: str, meaning: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning, rich_help_panel=panel)


@with_options("stream", "auto_rate")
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
        Path | None, _flag("Output", "Write results here: CSV if it ends in .csv, else JSON Lines")
    ] = None,
    resume: Annotated[
        bool, _flag("Output", "Carry on from the results that are in --out", "--resume")
    ] = False,
    webhook: Annotated[str | None, _flag("Output", "Post each event here, with a snapshot")] = None,
    summary: Annotated[Path | None, _flag("Output", "Write the counts here as JSON")] = None,
    annotate: Annotated[Path | None, _flag("Output", "Draw the answers into this video")] = None,
    preview: Annotated[
        bool, _flag("Output", "Show the streams on a web page", "--preview")
    ] = False,
    preview_port: Annotated[int, _flag("Output", "The page's port; any free one if 0")] = 0,
    objects: ObjectsFile = None,
    counts: CountsFile = None,
    interval: Interval = None,
    start_time: StartTime = None,
    attributes: Attributes = None,
    duration: Annotated[float | None, _flag("Reading", "Stop after this many seconds")] = None,
    max_latency: Annotated[float, _flag("Reading", "Seconds from capture to answer")] = 0.5,
    live: Annotated[bool, _flag("Reading", "Drop a pipe's old frames too", "--live")] = False,
    transport: Annotated[str, _flag("Reading", "For RTSP: tcp or udp")] = "tcp",
    camera_timeout: Annotated[float, _flag("Reading", "Reconnect after this much silence")] = 3.0,
    verify_tls: Annotated[
        bool, _flag("Reading", "Check the certificates of rtsps and https cameras")
    ] = True,
    ca_file: Annotated[
        Path | None, _flag("Reading", "Check them against this PEM file, not the system's")
    ] = None,
    tls_fingerprint: Annotated[
        list[str] | None, _flag("Reading", "Trust the certificate with this SHA-256; may repeat")
    ] = None,
    shrink: Annotated[bool, _flag("Sending", "Scale frames to the model's size first")] = True,
    quality: Annotated[int | None, _flag("Sending", "Always send JPEGs of this quality")] = None,
    mix_sources: Annotated[bool, _flag("Sending", "Let cameras' frames share requests")] = True,
    passthrough: Annotated[
        bool, _flag("Sending", "Send H.264 or HEVC as it is, a GOP at a time", "--passthrough")
    ] = False,
    only_changes: Annotated[
        bool, _flag("Sending", "Skip frames that hardly differ from the last", "--only-changes")
    ] = False,
    min_change: Annotated[float, _flag("Sending", "What counts as a change, 0 to 1")] = 0.05,
    options: Options,
) -> None:
    """Answer the frames of cameras and files as they come."""
    from rich.live import Live

    from ...client import Client
    from ...client.events import delivery_lines
    from ...client.outputs.status import LiveTable, summary_lines
    from ...client.outputs.tables import Names, Tables
    from ...client.outputs.writers import JsonLines
    from ...common.output_files import naming

    if resume and out is None:
        raise UserError("--resume carries on in a file of results; name it with --out")
    tables = Tables(objects, counts, interval, start_time)
    with ExitStack() as stack:
        stack.enter_context(warnings_shown())
        running = stack.enter_context(Client(url, token=read_token(token, token_file))).stream(
            name,
            sources,
            workflow=workflow,
            duration=duration,
            max_latency=max_latency,
            live=live,
            transport=transport,
            camera_timeout=camera_timeout,
            verify_tls=verify_tls,
            ca_file=ca_file,
            tls_fingerprint=tls_fingerprint or None,
            shrink=shrink,
            quality=quality,
            mix_sources=mix_sources,
            passthrough=passthrough,
            only_changes=only_changes,
            min_change=min_change,
            annotate=annotate,
            webhook=webhook,
            preview=preview,
            preview_port=preview_port,
            attributes=attributes or None,
            on_record=tables.add if tables else None,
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
        writer = saved or JsonLines(sys.stdout)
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
                    if not quiet:
                        with naming(out or "standard output"):
                            writer.write(result)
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
                tables.name_all_lines(final)
                tables.close()
            if final["captured"]:
                delivered = delivery_lines(final.get("receivers", {}))
                progress.print("\n".join([*summary_lines(final), *delivered]))
        if quiet and not tables:
            progress.print("To keep the results, add --out FILE or redirect the output.")
        if final["failed"] and not final["answered"]:
            raise UserError("every frame failed; the results say why")
