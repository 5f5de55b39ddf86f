"""What `framelane tune` chose for an archive, and loading the model in that way."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ...wire import values
from ...wire.errors import ConfigError
from ...wire.fields import check_settings, checks_of, declare
from ..config import ModelConfig
from ..runtimes import RUNTIMES, Runtime, load_runtime
from .close_calls import CloseCalls, Test, close_boxes, close_labels

log = logging.getLogger(__name__)

FILE = "tuning.json"
VERSION = 2
# The folder, in an archive, of the copy of the model that takes any height and width.
UNPADDED = "unpadded"

_CPU = torch.device("cpu")
_SHOWN = ("runtime", "precision", "stride", "chunk", "margin", "threads", "speedup", "agreement")


@dataclass(frozen=True, slots=True, kw_only=True)
class Tuning:
    """One way to run a model on a CPU, with what was measured of it.

    Attributes:
        version: The version of the file that holds it.
        runtime: The name of the library that runs the model.
        precision: The kind of number that it works in.
        stride: If the padding is left out, the step in which that is done.
        chunk: How many inputs share a run, or None for the usual number.
        margin: An answer is run again in fp32 if an error of this size could change it.
        probabilities: Whether a classifier gives probabilities, and not logits.
        needs: What a processor must have for it.
        threads: How many threads it was measured with.
        speedup: How many times as fast the model was as it is untuned.
        agreement: How far its answers agreed with the untuned ones, from 0 to 1.
    """

    version: int = declare(values.whole(1), VERSION)
    runtime: str = declare(str)
    precision: str = declare(str, "fp32")
    stride: int | None = declare(values.whole(1))
    chunk: int | None = declare(values.whole(1))
    margin: float | None = declare(values.positive)
    probabilities: bool = declare(values.flag, False)
    needs: tuple[str, ...] = declare(tuple, ())
    threads: int = declare(values.whole(1), 1)
    speedup: float = declare(values.positive, 1.0)
    agreement: float = declare(values.fraction, 1.0)

    @classmethod
    def read(cls, folder: Path) -> Tuning:
        given = json.loads((folder / FILE).read_bytes())
        if given["version"] > VERSION:
            raise ConfigError(
                f"{FILE} has version {given['version']}, and this Framelane reads up to {VERSION}"
            )
        return cls(**check_settings(given, checks_of(cls)))

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps(asdict(self), indent=2) + "\n")

    def models_in(self, archive: Path) -> Path:
        """The folder of an unpacked archive that holds the model's files for this way."""
        return archive / UNPADDED if self.stride else archive

    def close_calls(self, config: ModelConfig) -> Test:
        """What tells the inputs that are run again."""
        assert self.margin
        if config.task == "detect":
            return close_boxes(self.margin, config)
        return close_labels(self.margin, self.probabilities)

    def load(self, archive: Path, threads: int) -> Runtime:
        """Load the model in this way. Raises ConfigError if this machine lacks something for it."""
        folder = self.models_in(archive)
        kinds = [
            kind
            for kind in RUNTIMES
            if kind.name == self.runtime
            and self.precision in kind.precisions
            and (folder / kind.source(self.precision)).exists()
        ]
        if not kinds:
            raise ConfigError(f"the archive has no model for {self.runtime} in {self.precision}")
        if lack := kinds[0].lacks(self.needs):
            raise ConfigError(lack)
        fast = kinds[0].open(folder, threads, self.precision)
        if self.margin is None:
            return fast
        exact = load_runtime(folder, threads, _CPU)
        return CloseCalls(fast, exact, self.close_calls(ModelConfig.read(archive)))


def load_as_tuned(
    folder: Path, threads: int, device: torch.device
) -> tuple[Runtime, ModelConfig, dict[str, Any] | None]:
    """Load an unpacked archive's model as it was tuned, or else as it was packed.

    With it come the config for that way, and what `describe` gives as `tuning`.
    """
    config = ModelConfig.read(folder)
    if not (folder / FILE).exists():
        return load_runtime(folder, threads, device), config, None
    facts: dict[str, Any] = {}
    try:
        tuning = Tuning.read(folder)
        facts = {name: getattr(tuning, name) for name in _SHOWN}
        if device.type == "cpu":
            chunk, stride = config.chunk or tuning.chunk, tuning.stride or config.stride
            tuned = replace(config, chunk=chunk, stride=stride)
            return tuning.load(folder, threads), tuned, facts | {"fallback": None}
        reason = "it was tuned for a CPU, and this worker has a GPU"
    except Exception as error:  # the model as it was packed is slower, but never wrong
        reason = str(error) if isinstance(error, ConfigError) else f"it fails to load: {error!r}"
    runtime = load_runtime(folder, threads, device)
    log.warning("This model runs as it was packed and not as it was tuned, because %s", reason)
    # A GPU has its own way of choosing a precision.
    precision = "fp32" if device.type == "cpu" else None
    fallback = {"runtime": runtime.name, "precision": precision, "reason": reason}
    return runtime, config, facts | {"fallback": fallback}
