"""A client whose archives are loaded here, and answer as a server would."""

from __future__ import annotations

import logging
import sys
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import httpx2
import torch

from ..client import Client
from ..client.http.connection import Connection, Target
from ..client.http.errors import Aborted
from ..common.console import safe_printing
from ..common.errors import UserError
from ..handlers.archive import CUSTOM_HANDLER, load_pipeline
from ..handlers.pipeline import failures
from ..handlers.pipeline.messages import Part, Request
from ..handlers.pipeline.scheduler import Pipeline
from ..handlers.unpacking import read_serving_file, unpacked
from ..media.body import Body
from ..media.threads import cores
from ..wire import Options
from ..wire.results import IDENTITY_HEADER

# The requests' ids, by which their lines in the log are known.
_OF_A_PROGRAM, _OF_A_COMMAND = "local", "command"
_LOADING = threading.RLock()


def _is_news(record: logging.LogRecord) -> bool:
    """A failed request is raised, so only a handler's traceback adds anything, for a program."""
    request = record.args[0] if isinstance(record.args, tuple) and record.args else None
    return bool(record.exc_info) if request == _OF_A_PROGRAM else request != _OF_A_COMMAND


failures.log.addFilter(_is_news)


class LocalClient(Client):
    """A command's `Client` with no server. A model's name is that of an archive in `store`, or
    its path."""

    def __init__(self, store: Path) -> None:
        self._connection = _CommandArchives(store)


class Archives(Connection):
    """Stands where the connection would, and loads each archive when it is first asked.

    Each model works on its pipeline's own thread, as in a server. So callers take turns, and one
    that is interrupted leaves nothing half done.

    Attributes:
        held: What is let go of when this is closed or collected.
    """

    _request_id = _OF_A_PROGRAM

    def __init__(self, store: Path, device: torch.device | None = None) -> None:
        self._store, self._device = store, device
        self.shown, self.timeout = str(store), float("inf")
        self._pipelines: dict[str, Pipeline] = {}
        self._lock, self._closed = threading.RLock(), threading.Event()
        self.held = ExitStack()
        self.held.callback(self._pipelines.clear)
        weakref.finalize(self, self.held.close)

    @property
    def is_aborted(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self.held.close()

    def load(self, archive: Path, name: str) -> Pipeline:
        """Load an archive, which answers to `name` from then on."""
        read_serving_file(archive)  # what a server would refuse is refused here too
        with ExitStack() as loading, leaving_no_trace(Path(CUSTOM_HANDLER)):
            folder = loading.enter_context(unpacked(archive))
            self._pipelines[name] = load_pipeline(archive.stem, folder, cores(), self._device)
            loading.callback(self._pipelines[name].close)
            self.held.push(loading.pop_all())
        return self._pipelines[name]

    def _post(
        self, target: Target, body: Body, options: Options, timeout: float
    ) -> httpx2.Response:
        if target.workflow:
            raise UserError("--local runs one model; serve the workflow and leave --local out")
        parts = [Part("body", body.read(0, body.size)), Part("options", options.given())]
        with self._lock:
            self._check_is_open()
            name = target.name
            pipeline = self._pipelines.get(name) or self.load(self._find(name), name)
            future = pipeline.submit(Request(parts=parts, id=self._request_id))
        try:
            # In short waits, since a signal that another thread gets does not end a long one.
            while wait([future], 0.1).not_done:
                self._check_is_open()
        finally:
            future.cancel()
        self._check_is_open()
        reply, identity = future.result(), pipeline.model.framelane_identity
        headers = {"Content-Type": reply.content_type, IDENTITY_HEADER: identity}
        return httpx2.Response(200, headers=headers, content=reply.body)

    def _check_is_open(self) -> None:
        if self.is_aborted:
            raise Aborted("the model is closed; make a new one")

    def _find(self, name: str) -> Path:
        archive = Path(name) if name.endswith(".mar") else self._store / f"{name}.mar"
        if not archive.is_file():
            raise self._missing(archive)
        return archive

    def _missing(self, archive: Path) -> Exception:
        return FileNotFoundError(f"there is no {archive}; pack it, or give the path of its .mar")


class _CommandArchives(Archives):
    """For a command, which owns its process and prints an error as one line."""

    _request_id = _OF_A_COMMAND

    def __init__(self, store: Path) -> None:
        super().__init__(store)
        self._printing = threading.Lock()

    def _post(
        self, target: Target, body: Body, options: Options, timeout: float
    ) -> httpx2.Response:
        with self._printing, safe_printing():
            return super()._post(target, body, options, timeout)

    def _missing(self, archive: Path) -> Exception:
        return UserError(f"there is no {archive}; pack it, or give its folder with --store")


@contextmanager
def leaving_no_trace(handler: Path | None) -> Iterator[None]:
    """Put back what loading a model sets for a whole worker, since this process is not ours.

    That is the numbers of threads, the random state, the set-up of logging, and the module that has
    the name of the `handler` file.
    """
    with _LOADING, ExitStack() as restoring:
        restoring.enter_context(torch.random.fork_rng(devices=[]))
        restoring.callback(torch.set_num_threads, torch.get_num_threads())
        restoring.callback(cv2.setNumThreads, cv2.getNumThreads())
        # On its first import, TorchServe's base handler warns of each backend that it lacks.
        noisy = logging.getLogger("ts.torch_handler.base_handler")
        restoring.callback(noisy.setLevel, noisy.level)
        noisy.setLevel(logging.ERROR)
        # It also logs through the root logger, which would set that up if it had no handler.
        if logging.lastResort and not logging.root.handlers:
            logging.root.addHandler(logging.lastResort)
            restoring.callback(logging.root.removeHandler, logging.lastResort)
        if handler and handler.stem in sys.modules:
            restoring.callback(sys.modules.update, {handler.stem: sys.modules[handler.stem]})
        elif handler:
            restoring.callback(sys.modules.pop, handler.stem, None)
        yield
