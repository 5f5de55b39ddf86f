"""A client whose archives are loaded here, and answer as a server would."""

from __future__ import annotations

import logging
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx2

from ..client import Client
from ..client.http.connection import Connection, Target
from ..common.console import safe_printing
from ..common.errors import UserError
from ..handlers.archive import load_pipeline
from ..handlers.pipeline.messages import Part, Request
from ..handlers.pipeline.scheduler import Pipeline
from ..handlers.unpacking import read_serving_file, unpacked
from ..media.body import Body
from ..media.threads import cores
from ..wire import Options
from ..wire.results import IDENTITY_HEADER


class LocalClient(Client):
    """A `Client` with no server. A model's name is that of an archive in `store`, or its path."""

    def __init__(self, store: Path) -> None:
        self._connection = _Archives(store)


class _Archives(Connection):
    """Stands where the connection would, and loads each archive when it is first asked."""

    def __init__(self, store: Path) -> None:
        self._store, self.shown, self.timeout = store, str(store), float("inf")
        self._pipelines: dict[str, Pipeline] = {}
        self._folders, self._lock = ExitStack(), threading.Lock()
        # A failed request is raised, so its line in the log would say the same again.
        logging.getLogger("framelane.handlers.pipeline.failures").setLevel(logging.CRITICAL)

    def close(self) -> None:
        self._pipelines.clear()
        self._folders.close()

    def _post(
        self, target: Target, body: Body, options: Options, timeout: float
    ) -> httpx2.Response:
        if target.workflow:
            raise UserError("--local runs one model; serve the workflow and leave --local out")
        parts = [Part("body", body.read(0, body.size)), Part("options", options.given())]
        with self._lock, safe_printing():
            pipeline = self._pipelines.get(target.name) or self._load(target.name)
            [reply] = pipeline.answer([Request(parts=parts)])
        identity = pipeline.model.framelane_identity
        headers = {"Content-Type": reply.content_type, IDENTITY_HEADER: identity}
        return httpx2.Response(200, headers=headers, content=reply.body)

    def _load(self, name: str) -> Pipeline:
        archive = Path(name) if name.endswith(".mar") else self._store / f"{name}.mar"
        if not archive.is_file():
            raise UserError(f"there is no {archive}; pack it, or give its folder with --store")
        read_serving_file(archive)  # what a server would refuse is refused here too
        with ExitStack() as loading:
            folder = loading.enter_context(unpacked(archive))
            self._pipelines[name] = load_pipeline(archive.stem, folder, cores())
            self._folders.push(loading.pop_all())
        return self._pipelines[name]
