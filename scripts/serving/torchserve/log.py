"""Reading TorchServe's output: passing on what matters, and finding why a worker did not load."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import IO

from ....client.outputs.terminal import printable

_WORKER = re.compile(r"W-\d+-(.+?)(?:-stdout|-stderr)?$")
_FAILED = re.compile(r"Backend worker process died|Load model failed|Failed to load model")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
# TorchServe raises these on top of the real cause.
_MASKS = re.compile(r"RuntimeError: 50\d - |No module named 'ts\.torch_handler\.|^java\.|^org\.")
_CHATTER = re.compile(
    r"Backend received inference|^$|s_name_part0|Listening on port|Successfully loaded|\[PID\]"
    r"|Torch worker started|Python runtime|Connection accepted|model_name: "
    r"|not enabled|ONNX enabled|OpenVINO backend enabled|inline_inbuilt_nn_modules"
    r"|WORKER_SCALED_DOWN|Frontend disconnected"
)


class ServerLog:
    """Holds lines back until `ready` is set, and from then on prints them.

    TorchServe names a model's workers NAME_VERSION, and that is what `workers` means here.
    """

    def __init__(self, output: IO[str]) -> None:
        self.ready = False
        self._lines: deque[tuple[str, str]] = deque(maxlen=5000)
        self._failed: dict[str, float] = {}
        threading.Thread(target=self._read, args=(output,), daemon=True).start()

    def _read(self, output: IO[str]) -> None:
        for line in output:
            thread, bar, text = line.rstrip().partition("|")
            worker = _WORKER.match(thread) if bar else None
            workers, text = worker[1] if worker else "", text if bar else thread
            self._lines.append((workers, text))
            if _FAILED.search(text):
                self._failed[workers] = time.monotonic()
            if self.ready and not _CHATTER.search(text):
                said = printable(f"{_model(workers) or 'torchserve'}: {text}")
                print(said, file=sys.stderr, flush=True)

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


def _model(workers: str) -> str:
    return workers.rpartition("_")[0] or workers
