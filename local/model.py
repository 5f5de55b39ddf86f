"""One model in this process."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from ..client import Stream
from ..client.client import client_over
from ..client.http.bodies import PathLike, Sendable
from ..client.sources.discovery import Sources
from ..client.uploads.long_video import OnProgress
from ..common.errors import UserError
from ..common.folders import watched_folder
from ..common.label_files import read_labels
from ..handlers.config import read_settings
from ..handlers.config.presets import LABEL_SETS
from ..wire import Prediction
from ..wire.errors import ConfigError
from .client import Archives, leaving_no_trace

_STORE = Path("model_store")


class LocalModel:
    """A model that runs in this process, and gives the answers that a server would.

    It needs no server and no Java, and several threads may share one. It frees its memory and its
    temporary files when it is closed, let go of, or its `with` block ends.

    Args:
        source: An archive (.mar), or any model that `framelane pack` takes, such as a YOLO .onnx
            file. That is packed in a temporary folder, for which the other arguments are.
        device: Where to run, such as "cpu" or "cuda:1". By default the first GPU, if there is one.
        config: A YAML file of settings, as for `pack --config`.
        handler: The file of a `Handler` subclass, as for `pack --handler`.
        weights: The weights for a factory, timm or torchvision, as for `pack --weights`.
        **settings: What the model's file does not say of itself, such as `family="yolox"` and
            `labels="coco"`. docs/models.md lists them. They win over those in `config`.

    Attributes:
        name: What its predictions give as their `model`.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The model cannot be packed or loaded. The message says what is missing.
    """

    def __init__(
        self,
        source: PathLike,
        *,
        device: str | torch.device | None = None,
        config: PathLike | None = None,
        handler: PathLike | None = None,
        weights: PathLike | None = None,
        **settings: Any,
    ) -> None:
        source = os.path.expanduser(source)
        path = Path(source)
        given = {"config": config, "handler": handler, "weights": weights}
        files = {key: _existing(key, file) for key, file in given.items() if file is not None}
        if path.suffix.lower() in (".war", ".yaml", ".yml") or source.startswith("workflow:"):
            raise ConfigError(f"{source} is a workflow, which needs a server; give one model")
        if path.suffix.lower() in (".mar", ".onnx", ".pt2"):
            _existing("source", path)
        is_packed = path.suffix.lower() == ".mar"
        if is_packed and (extra := [*files, *settings]):
            message = f"{path} is packed with its own settings; leave out {', '.join(extra)}"
            raise ConfigError(f"{message}, and give a request's options to predict or stream")
        store = path.parent if is_packed else _STORE
        archives = Archives(store.absolute(), _device(device))
        self._client = client_over(archives)
        try:
            if is_packed:
                archives.load(path, path.stem)
            else:
                with watched_folder() as folder:
                    path = _pack(source, folder, files, settings, _device(device))
                    archives.load(path, path.stem)
        except UserError as error:
            raise ConfigError(_with_keywords(str(error))) from None
        self.name = path.stem

    def predict(
        self,
        source: Sendable,
        *,
        attributes: Any = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Prediction:
        """All the answers for one video or some images, as `Client.predict` gives them.

        Args:
            source: A path, bytes, a binary file, a PIL image, an RGB array, or a list of images.
            attributes: What second models are to say of each object. Each `model` is the path of
                an archive, or the name of one beside this model's, or else in model_store.
            on_progress: After each part of a long video, is given how many results there are and
                will be.
            **options: The request options, such as `fps=2`. docs/http.md lists them.
        """
        return self._client.predict(
            self.name, source, attributes=attributes, on_progress=on_progress, **options
        )

    def stream(self, sources: Sources, **options: Any) -> Stream:
        """Answer the frames of cameras and files as they come, as `Client.stream` does.

        Args:
            sources: One source, a list of them, or a dict that names them.
            **options: The request options, and the stream's own settings.
        """
        return self._client.stream(self.name, sources, **options)

    def describe(self) -> dict[str, Any]:
        """What the model takes and gives: its task, input size, labels, defaults and limits."""
        return self._client.describe(self.name)

    def embed_texts(self, texts: Sequence[str]) -> list[list[float]]:
        """An embedding for each of `texts`, from an image-text model."""
        return self._client.embed_texts(self.name, texts)

    def close(self) -> None:
        """Stop its work and unload it. Calls that are under way, and later ones, raise an error."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LocalModel {self.name}>"


def _existing(keyword: str, file: PathLike) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise TypeError(f"{keyword} must be the path of a file, not {type(file).__name__}")
    if not (path := Path(file).expanduser()).is_file():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return path


def _device(given: str | torch.device | None) -> torch.device | None:
    if given is None:
        return None
    usable = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if (name := "cuda:0" if str(given) == "cuda" else str(given)) not in usable:
        raise ConfigError(
            f"device is {given}, which cannot be used here; give {' or '.join(usable)}"
        )
    return torch.device(name)


def _pack(
    source: str,
    folder: Path,
    files: Mapping[str, Path],
    settings: dict[str, Any],
    device: torch.device | None,
) -> Path:
    from ..packing.build_folder import default_name  # here, since an archive needs none of this
    from ..packing.mar import pack_model

    labels = settings.get("labels")
    if isinstance(labels, str | os.PathLike) and str(labels).lower() not in LABEL_SETS:
        settings = settings | {"labels": read_labels(_existing("labels", labels))}
    settings = (read_settings(files["config"]) if "config" in files else {}) | settings
    on_gpu = device.type == "cuda" if device else torch.cuda.is_available()
    with leaving_no_trace(files.get("handler")):
        return pack_model(
            source,
            default_name(source) or "model",
            folder,
            settings,
            weights=files.get("weights"),
            handler=files.get("handler"),
            target="gpu" if on_gpu else "cpu",
            has_config=bool(settings.keys() - {"family", "labels"}),
            is_temporary=True,
        )


def _with_keywords(message: str) -> str:
    """A message of `pack`, with this class's keywords in the place of the command's flags."""
    message = re.sub(r"pack it with --family (\w+)", r'give family="\1"', message)
    message = re.sub(r"(with|in) --config", "as a keyword", message)
    return re.sub(r"--(family|labels|handler|weights|config)\b", r"\1=", message)
