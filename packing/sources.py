"""Finding the model that a source names: timm, torchvision, Hugging Face, a file or a factory."""

from __future__ import annotations

import importlib
import math
import pickle
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..common.errors import UserError
from ..handlers.runtimes import RUNTIMES
from ..wire import values
from ..wire.batch import Pixels
from .huggingface import from_huggingface
from .model_files import from_file
from .original import Original

_FILES = [suffix for kind in RUNTIMES for suffix in kind.suffixes]
_PROJECTIONS = (384, 512, 640, 768, 1024, 1152, 1280)  # the widths that timm's CLIP tags have


def find_original(
    source: str, weights: Path | None, task: str | None, given: Mapping[str, Any] | None = None
) -> Original:
    """The model that `source` names. `given` is the user's config, after its checks."""
    path = Path(source)
    if ":" in source and not path.exists():
        return _from_factory(source, weights)
    if source.startswith("timm/") and not path.exists():
        return _from_timm(source, weights, task, "labels" in (given or {}))
    if source.startswith("torchvision/") and not path.exists():
        return _from_torchvision(source.removeprefix("torchvision/"), weights)
    if weights:
        raise UserError(f"{source} has its own weights; leave --weights out")
    if path.suffix.lower() in _FILES or path.is_file():
        return from_file(path, given or {})
    return from_huggingface(source, task)


def _from_timm(source: str, weights: Path | None, task: str | None, has_labels: bool) -> Original:
    import timm
    from PIL import Image

    name = source.removeprefix("timm/")
    if not timm.is_model(name):
        hint = values.suggest(name, timm.list_pretrained())
        hint = hint if hint.endswith("?") else "use a name from huggingface.co/timm"
        raise UserError(f"timm has no model {name}; {hint}")
    try:
        model = timm.create_model(name, pretrained=weights is None)
    except Exception as error:
        raise UserError(
            f"cannot download {source}: {error}; check the name and the network"
        ) from None
    # The head of a CLIP image tower is no classifier. It projects into the space of the texts.
    projects = bool(re.search("clip|_pe_core_", name)) and model.num_classes in _PROJECTIONS
    if weights:
        state = _read_weights(weights)
        head = state.get(f"{model.pretrained_cfg['classifier']}.weight")
        if head is not None and len(head) != model.num_classes:
            model, projects = timm.create_model(name, num_classes=len(head)), False
        _load_weights(model, state, weights)
    data = timm.data.resolve_model_data_config(model)
    size = data["input_size"][1:]
    scaled = [math.floor(side / data["crop_pct"]) for side in size]
    squash = data["crop_mode"] == "squash" or size[0] != size[1]
    settings = {name: data[name] for name in ("mean", "std", "interpolation")}
    settings |= {"size": size, "resize": scaled if squash else scaled[0]}
    if projects and (task == "embed" or not (task or has_labels)):
        settings["task"] = "embed"
    elif task == "embed" or not model.num_classes:
        model.reset_classifier(0)
        settings["task"] = "embed"
    elif names := model.pretrained_cfg.get("label_names"):
        settings["labels"] = names
    elif subset := timm.data.infer_imagenet_subset(model):
        info = timm.data.ImageNetInfo(subset)
        settings["labels"] = [info.index_to_description(i) for i in range(info.num_classes())]
    transform = timm.data.create_transform(**data)

    def preprocess(frames: Pixels) -> torch.Tensor:
        return torch.stack([transform(Image.fromarray(frame)) for frame in frames])

    return Original(module=model, settings=settings, preprocess=preprocess)


def _from_torchvision(name: str, weights: Path | None) -> Original:
    from torchvision import models

    known = models.list_models(models.video)
    if name not in known:
        raise UserError(f"torchvision has no video model {name}; {values.suggest(name, known)}")
    published = models.get_model_weights(name).DEFAULT
    transform = published.transforms()
    settings: dict[str, Any] = {
        "task": "clip",
        "layout": "BCTHW",
        # The lengths that torchvision's recipes evaluate with.
        "clip_frames": {"s3d": 128}.get(name, 32 if name.startswith("swin") else 16),
        "size": transform.crop_size,
        "resize": transform.resize_size
        if len(transform.resize_size) == 2
        else transform.resize_size[0],
        "antialias": False,
        "mean": transform.mean,
        "std": transform.std,
        "labels": published.meta["categories"],
    }
    if weights:
        # The head comes last in the model. A safetensors file has an order of its own.
        model = models.get_model(name)
        head, published_head = next(reversed(model.state_dict().items()))
        state = _read_weights(weights)
        classes = len(state.get(head, published_head))
        if classes != len(published_head):
            model = models.get_model(name, num_classes=classes)
        _load_weights(model, state, weights)
        if classes != len(settings["labels"]):
            del settings["labels"]
    else:
        try:
            model = models.get_model(name, weights=published)
        except OSError as error:
            message = f"cannot download the weights of {name} ({error})"
            raise UserError(f"{message}; give them with --weights") from None

    def preprocess(frames: Pixels) -> torch.Tensor:
        return torch.as_tensor(transform(torch.from_numpy(frames).permute(0, 3, 1, 2)))[None]

    return Original(module=model, settings=settings, preprocess=preprocess)


def _from_factory(source: str, weights: Path | None) -> Original:
    where, _, name = source.rpartition(":")
    file = Path(where)
    sys.path.insert(0, str(file.parent.resolve() if file.suffix == ".py" else Path.cwd()))
    try:
        module = importlib.import_module(file.stem if file.suffix == ".py" else where)
        model = getattr(module, name)()
    except Exception as error:
        raise UserError(f"cannot build {source}: {type(error).__name__}: {error}") from None
    if not isinstance(model, torch.nn.Module):
        raise UserError(f"{source} gave a {type(model).__name__}; return a torch.nn.Module")
    if weights:
        _load_weights(model, _read_weights(weights), weights)
    return Original(module=model)


def _read_weights(path: Path) -> dict[str, Any]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
        state = state.get("state_dict", state.get("model", state))
        return {name.removeprefix("module."): value for name, value in state.items()}
    except (pickle.UnpicklingError, AttributeError):
        raise UserError(f"{path} is not a dict of tensors; save model.state_dict() alone") from None
    except Exception as error:
        raise UserError(f"cannot read the weights {path}: {error}") from None


def _load_weights(model: torch.nn.Module, state: dict[str, Any], path: Path) -> None:
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(f"{path} does not fit the model: {str(error)[:400]}") from None
