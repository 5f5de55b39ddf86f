"""framelane pack."""

from __future__ import annotations

import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ...common.console import progress, say
from ...common.errors import UserError
from ...common.imports import lasting_imports, need_server_extra
from ..flags import DEFAULT_STORE, Store, existing_file


class Processor(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


def pack(
    source: Annotated[
        str,
        typer.Argument(
            help="timm/NAME, torchvision/NAME, a Hugging Face name or folder, a .pt2, .onnx or "
            "TorchScript file, module:factory, node:NAME, workflow:NAME, or a workflow's .yaml"
        ),
    ],
    name: Annotated[str | None, typer.Option(help="The name to serve it under")] = None,
    store: Store = DEFAULT_STORE,
    config: Annotated[Path | None, existing_file("A YAML file of settings")] = None,
    family: Annotated[
        str | None,
        typer.Option(
            help="The kind of detector: ultralytics, yolov5, yolov6, yolox, yolonas, rtdetr or "
            "rfdetr"
        ),
    ] = None,
    labels: Annotated[
        str | None, typer.Option(help="The class names: a file of them, or coco")
    ] = None,
    weights: Annotated[
        Path | None, existing_file("Weights for module:factory, timm or torchvision")
    ] = None,
    handler: Annotated[
        Path | None, existing_file("A Handler subclass, or a workflow's functions")
    ] = None,
    target: Annotated[
        Processor | None, typer.Option("--for", help="Store only the copy of the model for this")
    ] = None,
) -> None:
    """Pack a model into a .mar, or a workflow into a .war."""
    need_server_extra("pack")
    with lasting_imports():
        from ...handlers.config import read_settings
        from ...packing import mar, war
        from ...packing.build_folder import check_name, default_name
    gc.set_threshold(50_000)  # the model's library and the exporters make millions more objects

    name = check_name(name or default_name(source))
    settings = (read_settings(config) if config else {}) | _from_flags(family, labels)
    store = store.absolute()
    if source.startswith("workflow:") or source.lower().endswith((".yaml", ".yml")):
        if config or weights or settings:
            raise UserError(
                "a workflow takes its settings from its spec; leave --config and --weights out, "
                "and --family and --labels too"
            )
        shipped = source.startswith("workflow:")
        spec = war.shipped_spec(source.removeprefix("workflow:")) if shipped else Path(source)
        archive = war.pack_workflow(spec, name, store, handler)
    elif source.startswith("node:"):
        archive = mar.pack_node(source.removeprefix("node:"), name, store, settings)
    else:
        archive = mar.pack_model(
            source,
            name,
            store,
            settings,
            weights=weights,
            handler=handler,
            target=target,
            has_config=bool(config),
        )
    progress.print(f"Packed {name} ({archive.stat().st_size / 1e6:.1f} MB)")
    say(archive)


def _from_flags(family: str | None, labels: str | None) -> dict[str, Any]:
    """The settings that flags give. They win over those of the config file."""
    from ...common.label_files import read_labels
    from ...handlers.config.presets import LABEL_SETS

    settings: dict[str, Any] = {} if family is None else {"family": family}
    if labels is None:
        return settings
    if Path(labels).is_file():
        return settings | {"labels": read_labels(Path(labels))}
    if labels.lower() not in LABEL_SETS:
        choices = " or ".join(LABEL_SETS)
        raise UserError(f"there is no file {labels}; give --labels a file of names, or {choices}")
    return settings | {"labels": labels}
