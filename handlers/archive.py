"""Using a packed archive in this process, with no server."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

import torch

from ..media.model_input import ModelInput
from ..wire.errors import ConfigError
from . import config
from .model.hooks import Model, input_of
from .model.transform import Transform
from .pipeline.messages import REPLY_BYTES
from .pipeline.scheduler import Pipeline
from .unpacking import check_archive, read_config, unpacked

CUSTOM_HANDLER = "custom_handler.py"


def read_input(archive: Path) -> ModelInput:
    """What `describe` says of an archive's input, found without loading its model."""
    with unpacked(archive, *{config.FILE, CUSTOM_HANDLER} & set(check_archive(archive))) as folder:
        return input_of(_model_class(folder), config.ModelConfig.read(folder))


def load_transform(archive: str | os.PathLike[str]) -> Transform:
    """Load a packed model's preprocessing, to train or evaluate with what the server uses.

    Call the result on uint8 frames [T, H, W, 3]. It leaves out a custom handler's `preprocess`.

    Args:
        archive: The path of a .mar file.
    """
    return Transform(read_config(Path(archive)))


def load_pipeline(
    name: str, folder: Path, threads: int, device: torch.device | None = None
) -> Pipeline:
    """The pipeline for an unpacked archive, on the GPU if there is one."""
    if not (folder / config.FILE).exists():
        raise ConfigError(f"{name} was not packed by Framelane, so only TorchServe can run it")
    model = _model_class(folder)()
    device = device or torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    if type(model) is not Model:
        from .torchserve.handler import Handler, start_here

        assert isinstance(model, Handler)
        return start_here(model, name, folder, threads, device)
    model.load(folder, threads=threads, device=device)
    return Pipeline(name, model, threads=threads, reply_bytes=REPLY_BYTES)


def _model_class(folder: Path) -> type[Model]:
    custom = folder / CUSTOM_HANDLER
    return custom_class(custom) if custom.exists() else Model


def custom_class(path: Path) -> type[Model]:
    """The one subclass of Handler that a user's file defines."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    own = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Model) and value.__module__ == spec.name
    ]
    if len(own) != 1:
        message = f"the handler file defines {len(own)} subclasses of framelane.handlers.Handler"
        raise ConfigError(f"{message}; define exactly one")
    return own[0]
