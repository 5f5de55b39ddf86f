"""Packing a workflow as a .war, with the archives that it needs."""

from __future__ import annotations

import ast
import math
import shutil
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from workflow_archiver.manifest_components.manifest import Manifest
from workflow_archiver.manifest_components.workflow import Workflow

from ..common.console import progress
from ..common.errors import UserError
from ..handlers import config as configs
from ..handlers.archive import read_input
from ..handlers.config import ModelConfig
from ..handlers.config.model_defaults import VARIABLE, model_defaults
from ..handlers.unpacking import check_archive, read_config
from ..media.windows import as_asked
from ..wire import values
from ..workflows.packed import NODES, make_node
from .build_folder import ENTRY, build_folder, check_name, plan_archive
from .mar import GRACE, pack_model, pack_node
from .spec import Spec, read_spec

_SPEC_FILE = "workflow.yaml"
USER_NODES = "workflow_nodes"
_TAKE_USER_NODES = f"globals().update(i for i in vars({USER_NODES}).items() if i[0][:2] != '__')"
# TorchServe's own are 10 s and a second try, which fail a video and then double its load.
_TUNING = {"min-workers": 1, "max-workers": 2, "max-batch-delay": 2, "retry-attempts": 0}


def shipped_spec(name: str) -> Path:
    folder = Path(str(resources.files("framelane.workflows")))
    known = sorted(path.stem for path in folder.glob("*.yaml"))
    if name not in known:
        raise UserError(f"there is no workflow:{name}; {values.suggest(name, known)}")
    return folder / f"{name}.yaml"


def pack_workflow(path: Path, name: str, store: Path, handler: Path | None) -> Path:
    spec = read_spec(path, name)
    handler = handler or spec.handler
    _check_functions(spec, handler)
    for node, model in spec.models.items():
        check_name(model.url.removesuffix(".mar"))
        if not (model.pack or (store / model.url).exists() or (path.parent / model.url).exists()):
            raise UserError(
                f"the node {node} needs {model.url}, which is neither in {store} nor beside the "
                "spec; pack it first, or give its source under pack"
            )
    plan_archive(store / f"{name}.war")
    models = _gather_models(spec, path.parent, store)
    defaults = model_defaults([models[node] for node in spec.dag if node in models])
    tell_nodes = f"os.environ[{VARIABLE!r}] = {defaults!r}\n"
    for node, model in spec.models.items():
        if model.pack and model.pack.startswith("node:"):
            progress.print(f"Packing the node {node}")
            kind = model.pack.removeprefix("node:")
            implied = _decode_settings(spec, node, models, store) if kind == "decode" else {}
            own = dict(model.settings)
            if own.get("defaults"):
                own["defaults"] = as_asked(make_node(kind, own).settings["defaults"]).given()
            pack_node(kind, model.url.removesuffix(".mar"), store, implied | own, tell_nodes)
    with build_folder() as build:
        standard = yaml.safe_dump(_standard(spec, models), sort_keys=False)
        (build.content / _SPEC_FILE).write_text(standard)
        imports = [f"from framelane.workflows import {', '.join(NODES)}"]
        if handler:
            shutil.copyfile(handler, build.content / f"{USER_NODES}.py")
            imports.append(f"import {USER_NODES}")
        build.write_entry(imports, tell_nodes + (_TAKE_USER_NODES if handler else ""))
        manifest = Manifest(Workflow(name, _SPEC_FILE, ENTRY))
        archive = build.write_archive(f"{name}.war", str(manifest))
        if handler and spec.functions:  # the shipped nodes need no trying
            build.try_out(archive, *spec.functions)
        return build.deliver(archive, store)


def _check_functions(spec: Spec, handler: Path | None) -> None:
    """A quick look for a misspelt node, before any model is packed. The test run is the proof."""
    known = {*NODES, *spec.models}
    if handler:
        try:
            tree = ast.parse(handler.read_bytes(), handler)
        except SyntaxError as error:
            raise UserError(f"{handler} is not valid Python: {error}") from None
        known |= {getattr(n, key, "") for n in ast.walk(tree) for key in ("id", "name", "asname")}
    for name in spec.functions:
        if name not in known and "*" not in known:
            raise UserError(
                f"the node {name} is unknown; list it under models, or define a function of that "
                "name in the file given with --handler"
            )


def _gather_models(spec: Spec, beside: Path, store: Path) -> dict[str, ModelConfig]:
    """Bring each model into the store. Return the configs of those that Framelane packed."""
    found = {}
    for node, model in spec.models.items():
        archive, other = store / model.url, beside / model.url
        if model.pack and model.pack.startswith("node:"):
            continue
        if model.pack and (model.settings or not (archive.exists() or other.exists())):
            pack_model(model.pack, archive.stem, store, model.settings)
        elif not archive.exists():
            check_archive(other)
            plan_archive(archive).copy_from(other)
        if configs.FILE in check_archive(archive):
            found[node] = read_config(archive)
    return found


def _decode_settings(
    spec: Spec, node: str, models: dict[str, ModelConfig], store: Path
) -> dict[str, Any]:
    """Scale frames as the next models would, so that no spare pixels are passed on."""
    wishes = [
        read_input(store / spec.models[name].url).early_scaling() if name in models else {}
        for name in spec.dag[node]
    ]
    # Scaling twice changes close calls, so frames stay whole unless every child wants the same.
    return wishes[0] if wishes and all(wish == wishes[0] for wish in wishes) else {}


def _standard(spec: Spec, models: dict[str, ModelConfig]) -> dict[str, Any]:
    """The spec as TorchServe reads it. It applies a shared setting only to the models after it."""
    deadline = max((c.limits.seconds or 0 for c in models.values()), default=configs.DEADLINE)
    shared = _TUNING | {"timeout-ms": math.ceil(deadline + GRACE) * 1000} | spec.tuning
    entries = {}
    for name, model in spec.models.items():
        batches = name in models and "batch-size" not in shared
        entries[name] = (
            {"url": model.url}
            | ({"batch-size": models[name].batch_size} if batches else {})
            | model.tuning
        )
    dag = {name: children for name, children in spec.dag.items() if children or len(spec.dag) == 1}
    return {"version": configs.VERSION, "models": shared | entries, "dag": dag}
