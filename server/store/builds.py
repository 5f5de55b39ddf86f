"""What a store holds: each model and workflow, and which build of it."""

from __future__ import annotations

import hashlib
import json
import re
import zipfile
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from ...common.stamps import Stamp, stamp_of
from ...common.yaml_files import BoundedLoader
from ...handlers.config import FILE
from ...handlers.config.model_defaults import model_defaults
from ...handlers.identity import identity_of_archive, joined
from ...handlers.unpacking import MANIFEST, check_archive, read_config, read_serving_file
from ...packing.spec import parents_first
from ...wire.errors import ConfigError

_NODE_FILE = "framelane-node.yaml"
_DIGEST_LENGTH = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Build:
    """One model or workflow, as the store held it at one moment.

    Attributes:
        path: Its archive.
        digest: The start of the archive's SHA-256. A workflow's covers its models' archives too.
        identity: That of its model, which packing it again leaves as it is. A workflow's covers
            its models too.
        stamp: The stamp of `files` from before they were read.
        packed: When the newest of its files was written, as UTC in ISO 8601.
        task: A model's task, or that of a workflow's first model. A stock model has none.
        version: The version in a model's manifest.
        is_node: Whether it is a packed node, which is served only inside a workflow.
        serving: What TorchServe reads of it: a workflow's spec, or a model's config.
        graph: A workflow's nodes, parents first, each with its children.
        model_defaults: What a workflow's first node is told of its models.
    """

    path: Path
    digest: str
    identity: str
    stamp: Stamp
    packed: str
    task: str | None
    version: str = "1.0"
    is_node: bool = False
    serving: dict[str, Any] = field(default_factory=dict)
    graph: dict[str, list[str]] = field(default_factory=dict)
    model_defaults: str = ""

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_workflow(self) -> bool:
        return self.path.suffix == ".war"

    @property
    def is_stock(self) -> bool:
        """Whether this is a model that Framelane did not pack."""
        return self.task is None and not self.is_workflow

    @property
    def members(self) -> dict[str, Path]:
        """The archive of each node of a workflow that is not a function, parents first."""
        models = self.serving.get("models") or {}
        nodes = (node for node in self.graph if isinstance(models.get(node), dict))
        return {node: self.path.parent / str(models[node].get("url")) for node in nodes}

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.members.values()]


def list_archives(store: Path) -> list[Path]:
    """The store's .mar and .war files. Raises OSError if the folder cannot be read."""
    paths = (path for path in store.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix in (".mar", ".war"))


def read_build(archive: Path) -> Build | None:
    """Check a whole archive and say what it is. A packed node gives None, as it is not served."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", archive.stem, re.ASCII) or "__" in archive.stem:
        raise ConfigError(f"{archive} cannot be served by that name; use letters, digits, _ and -")
    own = read_archive(archive)
    if own.is_node:
        return None
    for member in own.members.values():
        if member.parent != archive.parent or not member.is_file():
            raise ConfigError(
                f"the workflow {archive.stem} needs {member.name}, which is not in the store; "
                "pack the workflow again"
            )
    parts = [own, *map(read_archive, own.members.values())]
    if own.members:
        own = replace(
            own,
            digest=hashlib.sha256("".join(part.digest for part in parts).encode()).hexdigest(),
            identity=joined(*(part.identity for part in parts)),
            stamp=tuple(part.stamp[0] for part in parts),
            packed=max(part.packed for part in parts),
            task=next((part.task for part in parts if part.task), None),
            model_defaults=model_defaults([read_config(p.path) for p in parts if p.task]),
        )
    return replace(own, digest=own.digest[:_DIGEST_LENGTH])


def read_archive(path: Path) -> Build:
    """Check one file and say what it is, with its whole digest and without a workflow's models."""
    return _read_archive(path, stamp_of([path]))


@lru_cache(1024)  # a model is read once, however many workflows have it
def _read_archive(path: Path, stamp: Stamp) -> Build:
    names, serving = check_archive(path), read_serving_file(path)
    is_workflow = path.suffix == ".war"
    with path.open("rb") as file, zipfile.ZipFile(path) as files:
        model = {} if is_workflow else json.loads(files.read(MANIFEST))["model"]
        return Build(
            path=path,
            digest=hashlib.file_digest(file, "sha256").hexdigest(),
            identity=identity_of_archive(path),
            stamp=stamp,
            packed=datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="seconds"),
            task=_task(files.read(FILE), path) if FILE in names else None,
            version=str(model.get("modelVersion") or "1.0"),
            is_node=_NODE_FILE in names,
            serving=serving,
            graph=parents_first(serving["dag"]) if is_workflow else {},
        )


def _task(config: bytes, archive: Path) -> str:
    try:
        return str(yaml.load(config, BoundedLoader).get("task", "classify"))
    except (yaml.YAMLError, AttributeError):
        raise ConfigError(f"{archive} has a damaged {FILE}; pack it again") from None
