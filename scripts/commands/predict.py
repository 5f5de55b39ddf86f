"""framelane predict."""

from __future__ import annotations

import logging
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from ...client import Client
from ...client.http.bodies import images_in, to_body
from ...client.http.replies import parse_reply
from ...client.outputs.plot import plan_plot, plot_timeline
from ...client.outputs.saving import OutputFiles
from ...client.outputs.terminal import printable
from ...media.threads import cores
from ...wire import Notice, Options, Prediction, Result
from ...wire.results import to_json
from .. import common
from ..common import (
    AsJson,
    Name,
    Store,
    Token,
    TokenFile,
    Url,
    UserError,
    Workflow,
    note,
    read_token,
    with_options,
)


@with_options("stream")
def predict(
    name: Name,
    files: Annotated[list[Path], typer.Argument(help="A video, images, or a folder of images")],
    options: Options,
    url: Url = common.DEFAULT_URL,
    workflow: Workflow = False,
    token: Token = None,
    token_file: TokenFile = None,
    as_json: AsJson = False,
    local: Annotated[
        bool, typer.Option("--local", help="Run the archive here, with no server")
    ] = False,
    store: Store = common.DEFAULT_STORE,
    plot: Annotated[Path | None, typer.Option(help="Draw the labels over time into a PNG")] = None,
) -> None:
    """Answer for the frames of a video, or for images."""
    source = files[0] if len(files) == 1 else files
    if local and workflow:
        raise UserError("--local runs one model; serve the workflow and leave --local out")
    picture = None
    if plot:
        # What a folder leaves out is reported when it is sent.
        images = (images_in(file, lambda _: None) for file in files if file.is_dir())
        read = chain(files, *images)
        picture = plan_plot(plot, OutputFiles(read, note))
    if local:
        left_out: list[Notice] = []
        prediction = _predict_here(name, store, to_body(source, left_out.append), options)
        prediction.warnings[:0] = left_out
    else:
        with Client(url, token=read_token(token, token_file)) as client:
            prediction = client.predict(name, source, workflow=workflow, **options.given())
    if as_json:
        common.say_json(to_json(prediction.to_dict()).decode())
    else:
        show(prediction)
    for warning in prediction.warnings:
        note(f"warning: {warning.code}: {warning.message}")
    if picture:
        plot_timeline(prediction, picture)


def show(prediction: Prediction) -> None:
    source = prediction.source
    length = f", {source.duration:.2f} s" if source.duration else ""
    size = f"{source.width}x{source.height}"
    count = "1 frame" if source.frames == 1 else f"{source.frames} frames"
    common.say(f"{prediction.model}: {source.kind}, {count} of {size}{length}")
    table = Table(box=None, pad_edge=False)
    for column in ("frame", "time", "score"):
        table.add_column(column, justify="right")
    table.add_column("answer")
    for result in prediction.results:
        time = "-" if result.time is None else f"{result.time:.2f}"
        index = f"{result.indices[0]}-{result.indices[-1]}" if result.indices else str(result.index)
        table.add_row(
            index, time, f"{result.labels[0].score:.2f}" if result.labels else "", _answer(result)
        )
    common.results.print(table, width=None if sys.stdout.isatty() else 200)


def _answer(result: Result) -> str:
    parts = [f"{result.error.code}: {result.error.message}"] if result.error else []
    if result.labels:
        parts.append(result.labels[0].label)
    for box in result.boxes or []:
        named = f" ({box.labels[0].label})" if box.labels else ""
        parts.append(f"{box.label}{named} {box.score:.2f} at {[round(side) for side in box.box]}")
    if result.embedding is not None:
        parts.append(f"an embedding of {len(result.embedding)} numbers")
    for name, value in result.extra.items():
        parts.append(f"{name} {list(value.shape) if hasattr(value, 'shape') else str(value)[:60]}")
    return "\n".join(map(printable, parts)) or "nothing above the threshold"


def _predict_here(name: str, store: Path, body: bytes | Path, options: Options) -> Prediction:
    common.need_server_extra("--local")
    from ...handlers.archive import load_pipeline
    from ...handlers.pipeline.messages import Part, Request
    from ...handlers.unpacking import read_serving_file, unpacked

    archive = Path(name) if name.endswith(".mar") else store / f"{name}.mar"
    if not archive.is_file():
        raise UserError(f"there is no {archive}; pack it, or give its folder with --store")
    read_serving_file(archive)  # what a server would refuse is refused here too
    with unpacked(archive) as folder, common.safe_printing():
        pipeline = load_pipeline(archive.stem, folder, cores())
        data = body.read_bytes() if isinstance(body, Path) else body
        parts = [Part("body", data), Part("options", options.given())]
        logging.getLogger("framelane").setLevel(logging.CRITICAL)  # the error is raised below
        [reply] = pipeline.answer([Request(parts=parts)])
    return parse_reply(reply.body, reply.content_type)
