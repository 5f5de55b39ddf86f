"""framelane predict."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from ...analysis.attributes import Attribute, check_attributes
from ...client.client import DEFAULT_URL, Client, open_client
from ...client.flow.settings import tracked
from ...client.http.bodies import to_body
from ...client.jobs.overnight import OvernightJob, named, reply_path, run_job
from ...client.jobs.runner import JobModel
from ...client.outputs.annotate_reply import ReplyAnnotator
from ...client.outputs.images import plot_file
from ...client.outputs.printing import print_results, print_totals
from ...client.outputs.tables import Names, Tables
from ...common.console import note, say, say_json, warn
from ...common.errors import UserError
from ...common.imports import lasting_imports, need_server_extra
from ...common.output_files import OutputFiles
from ...drawing.timeline import draw_timeline
from ...media.datasets.sample import is_video
from ...media.discovery import find_videos, images_in
from ...wire import InputError, Notice, Options, Prediction
from ...wire.fields import check_options
from ..flags import (
    DEFAULT_STORE,
    AsJson,
    Attributes,
    Name,
    Store,
    Token,
    TokenFile,
    Url,
    Workflow,
    with_options,
    with_tables,
)

# --out is a folder. For a name that looks like a file's, this is what to give instead.
_MEANT = {
    (".csv", ".tsv", ".xlsx"): "--objects {table} for a row for each object, or --counts {table}; "
    "`framelane stream --out {table}` writes a row for each box",
    (".json", ".jsonl", ".txt"): "--json > {out} for one reply",
    (".mp4", ".mov", ".mkv", ".avi", ".jpg", ".jpeg", ".png"): "--annotate {out} for the pictures",
}


@with_tables
@with_options("stream")
def predict(
    name: Name,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="A video, images, or a folder of images. With --out or tables, any videos"
        ),
    ],
    options: Options,
    tables: Tables,
    url: Url = DEFAULT_URL,
    workflow: Workflow = False,
    token: Token = None,
    token_file: TokenFile = None,
    as_json: AsJson = False,
    local: Annotated[
        bool, typer.Option("--local", help="Run the archive here, with no server")
    ] = False,
    store: Store = DEFAULT_STORE,
    plot: Annotated[Path | None, typer.Option(help="Draw the answers over time into a PNG")] = None,
    annotate: Annotated[
        Path | None, typer.Option(help="Draw the answers on their frames, into a video or images")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for each video's reply. A second run does only what is new"),
    ] = None,
    attributes: Attributes = None,
) -> None:
    """Answer for the frames of a video, for images, or for whole folders of videos."""
    checked = check_options({"--attribute": attributes or None}, {"--attribute": check_attributes})
    asked: dict[str, Attribute] = checked.get("--attribute", {})
    options = tracked(options) if tables or asked else options
    if out:
        _check_is_folder(out)
    is_job = out or _are_videos(files, also_beside_images=bool(tables))
    if is_job and not (out or tables):
        way = "add --out FOLDER for a reply for each, or --objects FILE for one table"
        raise UserError(f"that is a folder of videos or several videos; {way}")
    if is_job and (plot or annotate):
        raise UserError("--plot and --annotate draw one video; give one, and leave --out out")
    videos = find_videos(files, warn, out) if is_job else {}
    # What a folder leaves out is reported when it is sent.
    images = (images_in(file, lambda _: None) for file in files if file.is_dir())
    writes = tables or plot or annotate
    outputs = OutputFiles(videos.values() or (chain(files, *images) if writes else ()), note)
    picture = plot and plot_file(plot, outputs)
    annotator = annotate and ReplyAnnotator(annotate, outputs)
    left_out: list[Notice] = []
    with ExitStack() as stack:
        client = _local_client(store) if local else open_client(url, token, token_file)
        served = partial(JobModel, stack.enter_context(client), name, workflow)
        # The archive's defaults may give lines and zones.
        model = served().description if tables or asked or annotator else None
        shapes = options.over(model.defaults) if model else options
        if model and (tables or asked) and "track" not in model.options:
            message = f"--objects, --counts and --attribute need a detector, and {name} is not one"
            raise UserError(f"{message}; leave them out")
        if out and tables:
            with suppress(FileExistsError):  # the job says what is wrong with such a name
                out.mkdir(parents=True)  # which the tables may go into
        names = Names([*(shapes.lines or ())], [*(shapes.zones or ())], [*asked])
        tables.open(outputs, names, len(videos))
        if videos:
            folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory("", "framelane-")))
            report = run_job(
                folder,
                videos,
                lambda ledger: OvernightJob(served(), options, ledger, asked, bool(tables)),
            )
            # From the files, so that the videos which an earlier run answered are there too.
            for video in (video for video in videos if tables and video not in report["failed"]):
                stored = Prediction.from_dict(json.loads(reply_path(folder, video).read_bytes()))
                tables.add_prediction(str(videos[video]), stored)
            tables.close()
            if as_json:
                say_json(report)
            else:
                totals = ", ".join(f"{len(names)} {state}" for state, names in report.items())
                say(f"{totals}; the replies are in {out}" if out else totals)
            raise typer.Exit(1 if report["failed"] else 0)
        body = to_body(files, left_out.append)
        prediction = client.predict(
            name, body, workflow=workflow, attributes=attributes or None, **options.given()
        )
    prediction.warnings[:0] = left_out
    if tables:
        prediction = named(prediction, files[0])
        tables.add_prediction(str(files[0]), prediction)
        tables.close()
    if as_json:
        say_json(prediction.to_dict())
    elif tables or asked:
        print_totals(prediction, with_objects=bool(asked and not tables.asked.objects))
    else:
        print_results(prediction)
    for warning in prediction.warnings:
        warn(warning)
    if annotator:
        annotator.write(body, prediction, shapes)
    if picture:
        picture.write(draw_timeline(prediction))


def _check_is_folder(out: Path) -> None:
    for suffixes, way in _MEANT.items():
        if out.suffix.lower() in suffixes and not out.is_dir():
            way = way.format(out=out, table=out.with_suffix(".csv"))
            raise UserError(f"--out is a folder for each video's reply, not a file; give {way}")


def _are_videos(files: Sequence[Path], also_beside_images: bool) -> bool:
    """Whether these are several videos or a folder of some, and not one video or images."""
    for folder in filter(Path.is_dir, files):
        with suppress(InputError):
            if not also_beside_images and images_in(folder, lambda _: None):
                return False
        with suppress(InputError):
            return bool(find_videos([folder], lambda _: None))
    videos = [is_video(file.name) for file in files]
    return len(files) > 1 and (any if also_beside_images else all)(videos)


def _local_client(store: Path) -> Client:
    need_server_extra("--local")
    with lasting_imports():
        from ...local.client import LocalClient

    return LocalClient(store)
