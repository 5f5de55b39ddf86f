"""Reading TorchServe's output: passing on what matters, and finding why a worker did not load."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections import deque
from typing import IO

from ....client.outputs.terminal import printable

_WORKER = re.compile(r"W-\d+-(.+?)(?:_[\d.]+)?(?:-stdout|-stderr)?$")
_FAILED = re.compile(r"Backend worker process died|Load model failed|Failed to load model")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
# TorchServe raises these on top of the real cause.
_MASKS = re.compile(r"RuntimeError: 50\d - |No module named 'ts\.torch_handler\.|^java\.|^org\.")
_CHATTER = re.compile(
    r"Backend received inference|^$|s_name_part0|Listening on port|Successfully loaded|\[PID\]"
    r"|Torch worker started|Python runtime|Connection accepted|model_name: "
    r"|not enabled|ONNX enabled"
)


class ServerLog:
    """Holds lines back until `ready` is set, and from then on prints them."""

    def __init__(self, output: IO[str]) -> None:
        self.ready = False
        self._lines: deque[tuple[str, str]] = deque(maxlen=5000)
        self._failed: str | None = None
        threading.Thread(target=self._read, args=(output,), daemon=True).start()

    def _read(self, output: IO[str]) -> None:
        for line in output:
            thread, bar, text = line.rstrip().partition("|")
            worker = _WORKER.match(thread) if bar else None
            model, text = worker[1] if worker else "", text if bar else thread
            self._lines.append((model, text))
            if self._failed is None and _FAILED.search(text):
                self._failed = model
            if self.ready and not _CHATTER.search(text):
                print(printable(f"{model or 'torchserve'}: {text}"), file=sys.stderr, flush=True)

    def failure(self) -> str | None:
        """Why a model did not load, if one did not."""
        if self._failed is None:
            return None
        time.sleep(1)  # the traceback follows the line that announces it
        lines = [text for model, text in list(self._lines) if model == self._failed]
        causes = [text for text in lines if _EXCEPTION.match(text) and not _MASKS.search(text)]
        return (
            f"{self._failed or 'a model'} failed to load: {causes[-1] if causes else self.tail()}"
        )

    def tail(self) -> str:
        texts = [text for _, text in list(self._lines) if not _CHATTER.search(text)]
        return " / ".join(text for text in texts if not text.startswith("\t"))[-600:]
