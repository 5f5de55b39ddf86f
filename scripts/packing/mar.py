"""Packing a model, or a workflow node, as a .mar."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ...handlers import config as configs
from ...handlers.archive import CUSTOM_HANDLER
from ...handlers.config import ModelConfig
from ...handlers.runtimes import ONNX
from ...wire import FrameBatch, dumps
from ...workflows import packed
from ..common import progress
from .build_folder import Workshop, plan_archive, workshop
from .export import TOLERANCE, check_preprocessing, export, trial_frames
from .sources import find_original

_GEOMETRY = ("size", "resize", "max_side")
_PREPROCESSING = (
    *_GEOMETRY,
    "crop_rounding",
    "interpolation",
    "antialias",
    "mean",
    "std",
    "layout",
)
# Seconds between the deadline, when a request gets its error, and when TorchServe kills a worker.
GRACE = 60
# An archive that gave no limit for loading would get 120 s, whatever the server's setting is.
_STARTUP_SECONDS = 900


def pack_model(
    source: str,
    name: str,
    store: Path,
    settings: Mapping[str, Any],
    *,
    weights: Path | None = None,
    handler: Path | None = None,
) -> Path:
    configs.check_settings(settings)  # before a long download
    plan_archive(store / f"{name}.mar", filter(None, (source, weights, handler)))
    progress.print(f"Loading {source}")
    original = find_original(source, weights, settings.get("task"))
    implied = original.settings
    if "size" in settings or ("resize" in settings and "size" not in implied):
        implied = {key: value for key, value in implied.items() if key not in _GEOMETRY}
    config = ModelConfig.parse(implied | dict(settings))
    if not config.clip_frames and not config.defaults.chooses:
        config = replace(config, defaults=replace(config.defaults, fps=1))
    if original.preprocess and not handler and not settings.keys() & set(_PREPROCESSING):
        check_preprocessing(original, config)
    with workshop() as shop:
        progress.print("Exporting")
        trials = export(original, config, shop.content)
        (shop.content / configs.FILE).write_text(config.to_yaml(), "utf-8")
        imports = ["from framelane.handlers.torchserve.handler import Handler as Base"]
        if handler:
            shutil.copy(handler, shop.content / CUSTOM_HANDLER)
            imports = [
                "from pathlib import Path",
                "from framelane.handlers.archive import CUSTOM_HANDLER, custom_class",
                "Base = custom_class(Path(HERE, CUSTOM_HANDLER))",
            ]
        onnx = (shop.content / ONNX).exists()
        entry = shop.write_entry(imports, "class Handler(Base):\n    pass", onnx=onnx)
        archive = _archive(shop, name, entry, config.batch_size, config.limits.seconds)
        progress.print("Testing the archive")
        body = FrameBatch(frames=list(trial_frames(config.clip_frames or 1, (240, 320)))).to_bytes()
        checks = shop.folder / "trials.safetensors"
        checks.write_bytes(dumps({"trials": trials, "tolerance": TOLERANCE, "body": body}))
        shop.try_out(archive, checks)
        return shop.deliver(archive, store)


def pack_node(kind: str, name: str, store: Path, settings: Mapping[str, Any]) -> Path:
    node = packed.make_node(kind, dict(settings))
    with workshop() as shop:
        fields = {"version": configs.VERSION, "node": kind, "settings": dict(settings)}
        (shop.content / packed.FILE).write_text(yaml.safe_dump(fields, sort_keys=False), "utf-8")
        imports = ["from pathlib import Path", "from framelane.workflows.packed import load_node"]
        entry = shop.write_entry(imports, "handle = load_node(Path(HERE))")
        archive = _archive(shop, name, entry, 1, node.limits.seconds)
        shop.try_out(archive)
        return shop.deliver(archive, store)


def _archive(
    shop: Workshop, name: str, entry: Path, batch_size: int, deadline: float | None
) -> Path:
    shop.copy_code(shop.content)
    serving = shop.folder / "model-config.yaml"
    # A batch is what has queued up meanwhile. Waiting for more would only add latency.
    timeout = math.ceil(deadline or configs.DEADLINE) + GRACE
    serving.write_text(
        f"batchSize: {batch_size}\nmaxBatchDelay: 2\nresponseTimeout: {timeout}\n"
        f"startupTimeout: {_STARTUP_SECONDS}\n"
    )
    shop.run(
        "torch-model-archiver failed",
        *(
            "-W",
            "ignore",
            "-m",
            "model_archiver.model_packaging",
            "--model-name",
            name,
            "--version",
            "1.0",
        ),
        *("--handler", entry, "--extra-files", shop.content, "--config-file", serving),
        *("--requirements-file", shop.folder / "requirements.txt", "--export-path", shop.folder),
        *("--archive-format", "zip-store"),  # weights hardly compress, and this loads faster
    )
    return shop.folder / f"{name}.mar"
