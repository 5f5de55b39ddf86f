"""Packing a model, or a workflow node, as a .mar."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from model_archiver import ModelArchiverConfig
from model_archiver.model_packaging_utils import ModelExportUtils

from ..common.console import note, progress
from ..common.errors import UserError
from ..handlers import config as configs
from ..handlers.archive import CUSTOM_HANDLER
from ..handlers.config import ModelConfig
from ..handlers.model import text_encoder
from ..handlers.model.tasks import find_task
from ..handlers.runtimes import runtimes_in
from ..media.windows import STOCK_RATE, as_asked
from ..wire import FrameBatch, dumps
from ..workflows import packed
from .activation import with_own_activation, with_usable_activation
from .build_folder import ENTRY, REQUIREMENTS, BuildFolder, build_folder, plan_archive
from .checks import check_answer, check_normalisation_is_known, check_preprocessing, own_hooks
from .export import TOLERANCE, Trial, export, export_text, trial_frames
from .output_check import check_outputs
from .sources import find_original

# Seconds between the deadline, when a request gets its error, and when TorchServe kills a worker.
GRACE = 60
# An archive that gave no limit for loading would get 120 s, whatever the server's setting is.
_STARTUP_SECONDS = 900
_SERVING_FILE = "model-config.yaml"


def pack_model(
    source: str,
    name: str,
    store: Path,
    settings: Mapping[str, Any],
    *,
    weights: Path | None = None,
    handler: Path | None = None,
    target: str | None = None,
    has_config: bool = True,
    is_temporary: bool = False,
) -> Path:
    """Pack the model that `source` names as NAME.mar in `store`, and give the archive's path.

    `settings` is the user's config. With "cpu" or "gpu" as `target`, the model is stored once.
    `has_config` is False if the settings come from flags alone. An archive that `is_temporary` is
    about to be loaded, so only one with a handler is tried first in a process of its own.
    """
    given = configs.check_config(settings)  # before a long download
    find_task(given.get("task", "classify"))
    plan_archive(store / f"{name}.mar", filter(None, (source, weights, handler)))
    progress.print(f"Loading {source}")
    original = find_original(source, weights, given.get("task"), given)
    config = original.config_with(settings)
    find_task(config.task)(config)  # a task refuses a config that does not suit it
    if not config.clip_frames and not config.defaults.chooses:
        config = replace(config, defaults=replace(config.defaults, fps=STOCK_RATE))
    else:
        config = replace(config, defaults=as_asked(config.defaults))
    hooks = own_hooks(handler) if handler else set()
    if original.preprocess and not hooks & {"preprocess", "inference"}:
        check_preprocessing(original, config, given)
    with build_folder() as build:
        progress.print("Exporting")
        try:
            if original.text:
                export_text(original.text, build.content, target)
            check_answer(original, config, build.content)
        except UserError as error:
            if not original.text or "task" in given or config.defaults.prompts:
                raise
            note(f"note: its text side cannot be packed, so it takes no prompts ({error})")
            embeds = {**settings, "task": "embed"}
            return pack_model(source, name, store, embeds, handler=handler, target=target)
        trials = export(original, config, build.content, target)
        if not hooks & {"inference", "postprocess"}:
            check_outputs(*trials[0], config)
        if config.task in ("classify", "clip") and "inference" not in hooks:
            if "preprocess" not in hooks:
                has_config = has_config and bool(settings)
                check_normalisation_is_known(original, config, trials[0][0], given, has_config)
            if not original.preprocess:  # a library says what its own models give
                config = with_own_activation(config, trials, build.content, given)
            config = with_usable_activation(config, trials[0][1], given, hooks)
        (build.content / configs.FILE).write_text(config.to_yaml(), "utf-8")
        if handler:
            shutil.copyfile(handler, build.content / CUSTOM_HANDLER)
        write_model_entry(build)
        archive = _write_mar(build, name, config.batch_size, config.limits.seconds)
        if handler or not is_temporary:
            progress.print("Testing the archive")
            for line in try_model(build, archive, config, trials, TOLERANCE):
                note(line)
        return build.deliver(archive, store)


def pack_node(
    kind: str, name: str, store: Path, settings: Mapping[str, Any], setup: str = ""
) -> Path:
    """Pack a shipped node. It holds none of the user's code, so it needs no process to try it.

    `setup` has lines for the entry point to run first.
    """
    with build_folder() as build:
        fields = {"version": configs.VERSION, "node": kind, "settings": dict(settings)}
        (build.content / packed.FILE).write_text(yaml.safe_dump(fields, sort_keys=False), "utf-8")
        node = packed.load_node(build.content)
        imports = ["from pathlib import Path", "from framelane.workflows.packed import load_node"]
        build.write_entry(imports, f"{setup}handle = load_node(Path(HERE))")
        return build.deliver(_write_mar(build, name, 1, node.limits.seconds), store)


def try_model(
    build: BuildFolder, archive: Path, config: ModelConfig, trials: list[Trial], tolerance: float
) -> list[str]:
    """Check in a fresh process that an archive's own code gives `trials`. Returns its notes."""
    body = FrameBatch(frames=list(trial_frames(config.clip_frames or 1, (240, 320)))).to_bytes()
    checks = build.folder / "trials.safetensors"
    checks.write_bytes(dumps({"trials": trials, "tolerance": tolerance, "body": body}))
    return build.try_out(archive, checks)


def write_model_entry(build: BuildFolder) -> None:
    """Write handler.py and requirements.txt for the model whose files are in `build.content`."""
    imports = ["from framelane.handlers.torchserve.handler import Handler as Base"]
    if (build.content / CUSTOM_HANDLER).exists():
        imports = [
            "from pathlib import Path",
            "from framelane.handlers.archive import CUSTOM_HANDLER, custom_class",
            "Base = custom_class(Path(HERE, CUSTOM_HANDLER))",
        ]
    build.write_entry(imports, "class Handler(Base):\n    pass", needs=_needs(build.content))


def _needs(content: Path) -> dict[str, str]:
    """The modules that this archive's models need, each with the package that provides it."""
    text = content / text_encoder.FOLDER
    kinds = [*runtimes_in(content), *runtimes_in(text)]
    needs = {module: package for kind in kinds for module, package in kind.requires.items()}
    return needs | {"tokenizers": "tokenizers"} if text.exists() else needs


def _write_mar(build: BuildFolder, name: str, batch_size: int, deadline: float | None) -> Path:
    # A batch is what has queued up meanwhile. Waiting for more would only add latency.
    timeout = math.ceil(deadline or configs.DEADLINE) + GRACE
    (build.content / _SERVING_FILE).write_text(
        f"batchSize: {batch_size}\nmaxBatchDelay: 2\nresponseTimeout: {timeout}\n"
        f"startupTimeout: {_STARTUP_SECONDS}\n"
    )
    model = ModelArchiverConfig(
        name, ENTRY, "1.0", requirements_file=REQUIREMENTS, config_file=_SERVING_FILE
    )
    return build.write_archive(f"{name}.mar", ModelExportUtils.generate_manifest_json(model))
