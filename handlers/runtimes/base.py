"""What every runtime must say and do."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...wire.errors import ConfigError

Outputs = dict[str, Tensor]
# One way to export: what to tell the user if it fails, and the function that writes the file.
Way = tuple[str, Callable[[], object]]


@dataclass(slots=True, kw_only=True)
class Exportable:
    """A model that `pack` is exporting.

    Attributes:
        module: The model in torch, or None if the user gave a file.
        example: One batch of input.
        free_axes: The axes of the input whose length may vary.
        output_names: The names of what it gives.
        program: What `torch.export` made of it, kept so that it need not be loaded again.
    """

    module: torch.nn.Module | None
    example: Tensor
    free_axes: Sequence[int]
    output_names: Sequence[str]
    program: Any = None


class Runtime(ABC):
    """One library's way to export a model, load it and run it. Call an instance on a batch.

    Attributes:
        name: The library that it runs on.
        file: The name of its file in an archive.
        suffixes: The endings of users' files that it takes as they are.
        requires: Each module that it imports besides torch, with the package that provides it.
        precisions: The kinds of number that it can work in on a CPU.
        only_when_tuned: Whether it is loaded only where `framelane tune` has chosen it.
        cpu_rank: Of an archive's runtimes, the one with the lowest rank is loaded.
        gpu_rank: The same, on a GPU.
        shape: The input that the file declares, with None for a free axis.
        dtype: The type of that input.
    """

    name: ClassVar[str] = "torch"
    file: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    requires: ClassVar[Mapping[str, str]] = {}
    precisions: ClassVar[tuple[str, ...]] = ("fp32",)
    only_when_tuned: ClassVar[bool] = False
    cpu_rank: ClassVar[int]
    gpu_rank: ClassVar[int]
    shape: tuple[int | None, ...] = ()
    dtype = torch.float32

    @abstractmethod
    def __init__(self, path: Path, device: torch.device, threads: int = 1) -> None: ...

    @abstractmethod
    def run(self, batch: Tensor) -> Outputs:
        """Run one batch that has the declared shape and type."""

    @classmethod
    def ways_to_export(cls, model: Exportable, folder: Path) -> list[Way]:
        """The ways to write this runtime's file into `folder`. They are tried until one holds."""
        return []

    @classmethod
    def store(cls, given: Path, folder: Path) -> None:
        """Put a user's own file into an archive's folder."""
        shutil.copy(given, folder / cls.file)

    @classmethod
    def source(cls, precision: str) -> str:
        """The file of an archive that it reads to work in `precision`."""
        return cls.file

    @classmethod
    def open(cls, folder: Path, threads: int, precision: str) -> Runtime:
        """Load the model of an unpacked archive on the CPU, in one of its `precisions`."""
        return cls(folder / cls.source(precision), torch.device("cpu"), threads)

    @classmethod
    def calibrate(cls, folder: Path, batches: Sequence[Tensor]) -> None:
        """Write the model in int8 into `folder`, with its ranges taken from `batches`."""
        raise NotImplementedError

    @classmethod
    def features(cls) -> set[str]:
        """What this processor has, of the things that its precisions may need."""
        return set()

    @classmethod
    def features_for(cls, precision: str) -> list[str]:
        """What a processor needs to give the answers that this one gives in `precision`."""
        return [] if precision == "fp32" else [precision]

    @classmethod
    def lacks(cls, features: Sequence[str]) -> str | None:
        """Why it cannot run here with these features of a processor, or None if it can."""
        for module, package in cls.requires.items():
            if find_spec(module) is None:
                return f"the package {package} is not installed"
        missing = set(features) - cls.features() if features else set()
        return f"this processor has no {' or '.join(sorted(missing))}" if missing else None

    def __call__(self, batch: Tensor) -> Outputs:
        batch = batch.to(self.dtype) if batch.is_floating_point() else batch
        fixed = self.shape[0] if self.shape else None
        if fixed in (None, len(batch)):
            return self.run(batch)
        assert fixed
        parts = [self.run(p if len(p) == fixed else pad(p, fixed)) for p in batch.split(fixed)]
        return {name: torch.cat([part[name] for part in parts])[: len(batch)] for name in parts[0]}


def named(outputs: Any) -> Outputs:
    """A tensor, or a sequence or mapping of them, as a mapping."""
    if isinstance(outputs, Tensor):
        return {"output": outputs}
    if isinstance(outputs, list | tuple):
        single = len(outputs) == 1
        outputs = {"output" if single else f"output_{i}": item for i, item in enumerate(outputs)}
    if not isinstance(outputs, Mapping) or not all(isinstance(v, Tensor) for v in outputs.values()):
        raise ConfigError("the model must give a tensor, or a tuple or dict of tensors; wrap it")
    return dict(outputs)


def pad(batch: Tensor, count: int) -> Tensor:
    return torch.cat([batch, batch[-1:].expand(count - len(batch), *batch.shape[1:])])


def check_one_input(count: int) -> None:
    if count != 1:
        raise ConfigError(f"the model has {count} inputs; export it with the frames alone")
