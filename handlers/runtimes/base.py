"""What every runtime must say and do."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
        file: The name of its file in an archive.
        suffixes: The endings of users' files that it takes as they are.
        requires: Each module that it imports besides torch, with the package that provides it.
        cpu_rank: Of an archive's runtimes, the one with the lowest rank is loaded.
        gpu_rank: The same, on a GPU.
        shape: The input that the file declares, with None for a free axis.
        dtype: The type of that input.
    """

    file: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    requires: ClassVar[Mapping[str, str]] = {}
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

    def __call__(self, batch: Tensor) -> Outputs:
        batch = batch.to(self.dtype) if batch.is_floating_point() else batch
        fixed = self.shape[0] if self.shape else None
        if fixed in (None, len(batch)):
            return self.run(batch)
        assert fixed
        parts = [self.run(pad(part, fixed)) for part in batch.split(fixed)]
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
