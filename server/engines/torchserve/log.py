"""Reading TorchServe's output: what to pass on, which workers are up, and why one did not load."""

from __future__ import annotations

import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from ....common.errors import UserError
from ....common.terminal import printable
from ...store.catalogue import Loaded
from .worker import DEVICE_MARK

_WORKER = re.compile(r"W-\d+-(.+?)(?:-stdout|-stderr)?$")
_STATE = re.compile(r"(W-\d+-(.+)) State change \w+ -> (\w+)$")
_FAILED = re.compile(r"Backend worker process died|Load model failed|Failed to load model")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
# TorchServe raises these on top of the real cause.
_MASKS = re.compile(r"RuntimeError: 50\d - |No module named 'ts\.torch_handler\.|^java\.|^org\.")
_CHATTER = re.compile(
    r"^$|s_name_part0|Listening on port|Successfully loaded|\[PID\]"
    r"|Torch worker started|Python runtime|Connection accepted|model_name: "
    r"|not enabled|ONNX enabled|OpenVINO backend enabled|inline_inbuilt_nn_modules"
    r"|WORKER_SCALED_DOWN|Frontend disconnected"
)


@dataclass(slots=True)
class Worker:
    """One of TorchServe's workers, through all its restarts.

    Attributes:
        port: The number by which TorchServe knows it.
        name: Its model and that model's version, as NAME_VERSION.
        is_ready: Whether it can answer.
        lost_at: The `time.monotonic` at which it last stopped being ready.
        device: Where its model runs, or "" if it cannot say. None unless worker.py started it.
    """

    port: str
    name: str
    is_ready: bool = False
    lost_at: float = 0
    device: str | None = None


class ServerLog:
    """Holds lines back until `release` is called, and from then on prints them.

    TorchServe names a model's workers NAME_VERSION, and that is what `workers` means here.
    """

    def __init__(self) -> None:
        self._lines: deque[tuple[str, str]] = deque(maxlen=5000)
        self._failed: dict[str, float] = {}
        self._by_thread: dict[str, Worker] = {}
        self._is_released, self._lock = False, threading.Lock()

    def follow(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        threading.Thread(target=self._read, args=(process.stdout,), daemon=True).start()

    def check_running(self) -> None:
        if (code := self._process.poll()) is not None:
            raise UserError(f"TorchServe stopped with code {code}: {self.tail()}")

    def release(self) -> None:
        """Print what the workers said as they started. What several of them said comes once."""
        with self._lock:
            self._is_released = True
            for workers, text in dict.fromkeys(self._lines):
                if workers:
                    _print(workers, text)

    def workers_of(self, loaded: Loaded) -> list[list[Worker]]:
        """The workers of a model, or those of each node of a workflow."""
        known, build = list(self._by_thread.values()), loaded.build
        if not build.is_workflow:
            return [[w for w in known if w.name == f"{build.name}_{loaded.place}"]]
        nodes = (f"{loaded.place}__{node}" for node in build.graph)
        return [[w for w in known if _model(w.name) == node] for node in nodes]

    def _read(self, output: IO[str]) -> None:
        for line in output:
            thread, bar, text = line.rstrip().partition("|")
            worker = _WORKER.match(thread) if bar else None
            workers, text = worker[1] if worker else "", text if bar else thread
            if state := _STATE.match(text):
                self._change_state(*state.groups())
            elif workers and text.startswith(DEVICE_MARK):
                if known := self._by_thread.get(thread.removesuffix("-stdout")):
                    known.device = text.removeprefix(DEVICE_MARK)
            else:
                with self._lock:
                    self._lines.append((workers, text))
                    if self._is_released:
                        _print(workers, text)
                if _FAILED.search(text):
                    self._failed[workers] = time.monotonic()

    def _change_state(self, thread: str, workers: str, state: str) -> None:
        if state == "WORKER_STARTED":
            self._by_thread.setdefault(thread, Worker(thread.split("-")[1], workers))
        elif state == "WORKER_SCALED_DOWN":
            self._by_thread.pop(thread, None)
        elif worker := self._by_thread.get(thread):
            if worker.is_ready:
                worker.lost_at = time.monotonic()
            worker.is_ready = state == "WORKER_MODEL_LOADED"

    def failure(self, since: float = 0, among: Callable[[str], bool] | None = None) -> str | None:
        """Why a model did not load, if one did not.

        Args:
            since: The `time.monotonic` from which failures count.
            among: Says whether some workers are of interest. By default all are.
        """
        recent = (workers for workers, when in self._failed.copy().items() if when >= since)
        failed = next((workers for workers in recent if not among or among(workers)), None)
        if failed is None:
            return None
        time.sleep(1)  # the traceback follows the line that announces it
        lines = [text for workers, text in list(self._lines) if workers == failed]
        causes = [text for text in lines if _EXCEPTION.match(text) and not _MASKS.search(text)]
        cause = causes[-1] if causes else self.tail()
        return f"{_model(failed) or 'a model'} failed to load: {cause}"

    def tail(self) -> str:
        texts = [text for _, text in list(self._lines) if not _CHATTER.search(text)]
        return " / ".join(text for text in texts if not text.startswith("\t"))[-600:]


def _print(workers: str, text: str) -> None:
    if not _CHATTER.search(text):
        said = printable(f"{_model(workers) or 'torchserve'}: {text}")
        print(said, file=sys.stderr, flush=True)


def _model(workers: str) -> str:
    return workers.rpartition("_")[0] or workers
