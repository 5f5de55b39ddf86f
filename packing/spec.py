"""Reading and checking a workflow spec: TorchServe's own format, with `pack` and `config` added."""

from __future__ import annotations

import graphlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.yaml_files import read_yaml
from ..handlers.config import check_mapping, check_version, read_settings
from ..wire import values
from ..wire.errors import ConfigError
from ..wire.fields import check_settings

TUNING: dict[str, values.Check[Any]] = {
    "min-workers": values.whole(0, 1024),
    "max-workers": values.whole(1, 1024),
    "batch-size": values.whole(1, 1024),
    "max-batch-delay": values.whole(0, 2**31 - 1),
    "retry-attempts": values.whole(0, 100),
    "timeout-ms": values.whole(1, 2**31 - 1),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelNode:
    """`url` is an archive's file name. `pack` is the source to build it from."""

    url: str
    pack: str | None
    settings: dict[str, Any]
    tuning: dict[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Spec:
    """`dag` gives the children of every node, with parents before their children."""

    models: dict[str, ModelNode]
    dag: dict[str, list[str]]
    tuning: dict[str, int]
    handler: Path | None

    @property
    def functions(self) -> list[str]:
        return [name for name in self.dag if name not in self.models]


def read_spec(path: Path, workflow: str) -> Spec:
    checks: dict[str, values.Check[Any]] = {
        "version": check_version,
        "models": check_mapping,
        "dag": check_mapping,
        "handler": str,
    }
    fields = check_settings(read_yaml(path), checks)
    if not fields.get("dag"):
        raise ConfigError(f"{path} has no dag; give each node's children, as `decode: [classify]`")
    entries = fields.get("models", {})
    tuning = check_settings(
        {k: v for k, v in entries.items() if not isinstance(v, dict)}, TUNING, "models."
    )
    models = {
        name: _model(name, entry, path.parent, workflow)
        for name, entry in entries.items()
        if isinstance(entry, dict)
    }
    dag = parents_first(fields["dag"])
    for name in models.keys() - dag.keys():
        raise ConfigError(f"the model {name} is not in the dag; {values.suggest(name, dag)}")
    handler = path.parent / fields["handler"] if "handler" in fields else None
    return Spec(models=models, dag=dag, tuning=tuning, handler=handler)


def _model(name: str, entry: dict[str, Any], folder: Path, workflow: str) -> ModelNode:
    def settings(value: Any) -> dict[str, Any]:
        return (
            read_settings(folder / value) if isinstance(value, str) else dict(check_mapping(value))
        )

    fields = check_settings(
        entry, TUNING | {"url": str, "pack": str, "config": settings}, f"models.{name}."
    )
    if "url" not in fields and "pack" not in fields:
        raise ConfigError(f"the model {name} has no url; name its .mar, or a source under pack")
    if "config" in fields and "pack" not in fields:
        raise ConfigError(f"the model {name} has a config, which needs its source under pack")
    url = fields.pop("url", f"{workflow}-{name}.mar")
    if not re.fullmatch(r"[\w.-]+\.mar", url):
        raise ConfigError(f"the url of {name} is {url}; give the name of a .mar in the store")
    source = fields.pop("pack", None)
    if source and (folder / source.rsplit(":", 1)[0]).exists():
        source = str(folder / source)
    return ModelNode(url=url, pack=source, settings=fields.pop("config", {}), tuning=fields)


def _children(value: Any) -> list[str]:
    return [str(child) for child in (value if isinstance(value, list) else [value]) if child]


def parents_first(given: dict[str, Any]) -> dict[str, list[str]]:
    dag = {name: _children(children) for name, children in given.items()}
    try:
        order = list(graphlib.TopologicalSorter(dag).static_order())[::-1]
    except graphlib.CycleError as error:
        raise ConfigError(f"the dag has a cycle: {' -> '.join(error.args[1][::-1])}") from None
    for name in order:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
            raise ConfigError(f"{name!r} cannot name a node; use letters, digits, _ and -")
    starts = [name for name in order if not any(name in children for children in dag.values())]
    if len(starts) > 1:
        raise ConfigError(
            f"the dag starts at {' and '.join(starts)}, but TorchServe allows one start"
        )
    return {name: dag.get(name, []) for name in order}
