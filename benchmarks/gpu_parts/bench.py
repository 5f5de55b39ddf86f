"""What the parts share: the table's rows, the packages that are missing, and timing."""

from __future__ import annotations

import importlib
import json
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import MagicMock

# The pipeline imports these decoders, but a GPU needs neither of them for JPEGs.
DECODERS = {
    "av": "codec codec.context container filter stream video video.codeccontext "
    "video.reformatter video.stream",
    "simplejpeg": "",
}


class Missing(Exception):
    """This machine lacks something that a row needs."""


class Bench:
    """One part's run. A decoder that is not installed gets a stand-in, so that imports work."""

    def __init__(self, device: str, scratch: Path) -> None:
        self.device, self.scratch, self.is_dry = device, scratch, device == "cpu"
        self.seconds = 0.3 if self.is_dry else 3
        importlib.import_module("framelane.handlers")  # it turns the runtimes' telemetry off
        for package in self.lacking(*DECODERS):
            for name in (package, *(f"{package}.{each}" for each in DECODERS[package].split())):
                sys.modules[name] = MagicMock()

    def lacking(self, *modules: str) -> list[str]:
        def loads(name: str) -> bool:
            try:
                return not isinstance(importlib.import_module(name), MagicMock)
            except ImportError:
                return False

        return [name for name in modules if not loads(name)]

    def need(self, *modules: str) -> None:
        if lacking := self.lacking(*modules):
            raise Missing(f"it needs {', '.join(lacking)}")

    def say(self, title: str, result: str) -> None:
        print(f"{title}: {result}", flush=True)
        with (self.scratch / "rows.jsonl").open("a") as file:
            print(json.dumps([title, result]), file=file)

    @contextmanager
    def attempt(self, title: str) -> Iterator[Callable[[str], None]]:
        """Gives the function that fills in a row. An error goes into that row instead."""
        try:
            yield lambda result: self.say(title, result)
        except Missing as error:
            self.say(title, f"not run: {error}")
        except ModuleNotFoundError as error:
            self.say(title, f"not run: it needs {error.name}")
        except Exception as error:
            traceback.print_exc()
            self.say(
                title, f"failed: {type(error).__name__}: {' '.join(str(error).split())[-200:]}"
            )

    def rate(self, run: Callable[[], object], frames: int) -> str:
        """The frames a second of `run`, which must wait for its own results."""
        for _ in range(1 if self.is_dry else 3):
            run()
        began, count = time.perf_counter(), 0
        while not count or time.perf_counter() < began + self.seconds:
            run()
            count += frames
        return f"{count / (time.perf_counter() - began):,.0f} frames/s"
