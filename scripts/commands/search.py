"""framelane search."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from ...client.client import DEFAULT_URL, open_client
from ...client.http.retries import on_one_model
from ...client.jobs.runner import JobModel
from ...client.outputs.images import ImageFile
from ...common.console import note, say_json, say_table, warn
from ...common.errors import UserError
from ...common.output_files import OutputFiles
from ...common.terminal import printable
from ...media import signatures
from ...media.discovery import find_videos
from ...media.images.bundles import IMAGE_SUFFIXES
from ...search.index import Vectors, default_path, open_index
from ...search.moments import Hit, best_moments
from ...search.searcher import bring_up_to_date, embed_query
from ...search.sheet import MAKER, draw_hits
from ...wire import Notice, Options
from ..flags import AsJson, Name, Token, TokenFile, Url, Workflow, with_options

_OFFERED = ("fps", "every", "keyframes", "window", "hop")


@with_options(only=_OFFERED)
def search(
    name: Name,
    videos: Annotated[list[Path], typer.Argument(help="Videos, or folders of them")],
    query: Annotated[str, typer.Argument(help="The words to look for, in quotes, or an image")],
    *,
    top: Annotated[int, typer.Option(min=1, help="How many moments to list")] = 10,
    sheet: Annotated[Path | None, typer.Option(help="Draw the hits into this picture")] = None,
    index: Annotated[
        Path | None,
        typer.Option(help="Where embeddings are kept", show_default="in ~/.cache/framelane"),
    ] = None,
    url: Url = DEFAULT_URL,
    workflow: Workflow = False,
    token: Token = None,
    token_file: TokenFile = None,
    as_json: AsJson = False,
    options: Options,
) -> None:
    """Find the moments in videos that fit some words, or that look like an image."""
    wanted = _read_query(query)
    for place in videos[1:]:
        if not os.path.lexists(place):
            raise UserError(f"there is no {place}; if it is part of the query, put that in quotes")
    paths = list(find_videos(videos, warn).values())
    read = [*paths, wanted] if isinstance(wanted, Path) else paths
    picture = sheet and ImageFile(sheet, "--sheet", MAKER, OutputFiles(read, note))
    key = f"workflow:{name}" if workflow else name
    with (
        open_client(url, token, token_file) as client,
        open_index(index or default_path(), key, options) as stored,
    ):

        def embed() -> tuple[Vectors, dict[Path, Notice]]:
            model = JobModel(client, name, workflow)
            return embed_query(model, wanted), bring_up_to_date(model, stored, paths, options)

        vector, failed = on_one_model(embed)
        scores = {path: stored.scores(path, vector) for path in paths if path not in failed}
    if not scores:
        raise UserError("no video could be searched")
    hits = best_moments(scores, top)
    if as_json:
        errors = {str(path): error.to_dict() for path, error in failed.items()}
        say_json({"hits": [hit.to_dict() for hit in hits], "failed": errors})
    else:
        say_table(("score", "from", "to", "best at", "video"), map(_row, hits), texts=["video"])
    if picture:
        picture.write(draw_hits(query, hits))


def _read_query(query: str) -> str | Path:
    """The path of an image, or else words."""
    if os.path.isfile(query) and signatures.kind_of_file(Path(query)) in signatures.IMAGES:
        return Path(query)
    if query.lower().endswith(IMAGE_SUFFIXES):
        raise UserError(
            f"{query} is no image that can be read; check the path, or search for words"
        )
    if not query.strip() or (os.path.exists(query) and Path(query).name != Path(query).stem):
        raise UserError("the last argument must be the words to look for, or an image")
    return query.replace("|", " ")  # which would separate prompts


def _row(hit: Hit) -> list[str]:
    return [f"{hit.score:.3f}", *map(_clock, (hit.start, hit.end, hit.time)), printable(hit.source)]


def _clock(seconds: float) -> str:
    """A time as a player shows it, such as 1:02:03.4 or 0:17.0."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{head}:{tenths / 10:04.1f}"
