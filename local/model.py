"""An archive that is loaded here, and answers as a server would."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..client.http.replies import parse_fields, parse_reply
from ..client.jobs.long_video import VideoModel
from ..common.console import safe_printing
from ..common.errors import UserError
from ..handlers.archive import load_pipeline
from ..handlers.pipeline.messages import Part, Request
from ..handlers.unpacking import read_serving_file, unpacked
from ..media.threads import cores
from ..wire import Options


@contextmanager
def local_model(name: str, store: Path) -> Iterator[VideoModel]:
    """The archive `name`, loaded in this process."""
    archive = Path(name) if name.endswith(".mar") else store / f"{name}.mar"
    if not archive.is_file():
        raise UserError(f"there is no {archive}; pack it, or give its folder with --store")
    read_serving_file(archive)  # what a server would refuse is refused here too
    with unpacked(archive) as folder:
        with safe_printing():
            pipeline = load_pipeline(archive.stem, folder, cores())
        # A failed request is raised, so its line in the log would say the same again.
        logging.getLogger("framelane.handlers.pipeline.failures").setLevel(logging.CRITICAL)

        def send(body: bytes | Path, options: Options) -> tuple[bytes, str]:
            data = body.read_bytes() if isinstance(body, Path) else body
            parts = [Part("body", data), Part("options", options.given())]
            with safe_printing():
                [reply] = pipeline.answer([Request(parts=parts)])
            return reply.body, reply.content_type

        identity = pipeline.model.framelane_identity
        yield VideoModel(
            lambda body, options: replace(parse_reply(*send(body, options)), identity=identity),
            lambda: parse_fields(*send(b"describe", Options(describe=True))),
        )
