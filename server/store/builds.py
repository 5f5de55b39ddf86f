"""What a store holds: each model and workflow, and which build of it."""

from __future__ import annotations

import hashlib
import json
import re
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import yaml

from ...common.stamps import Stamp, stamp_of
from ...common.yaml_files import BoundedLoader
from ...handlers.config import FILE
from ...handlers.config.model_defaults import model_defaults
from ...handlers.identity import identity_of_archive, joined
from ...handlers.unpacking import check_archive, read_serving_file
from ...packing.spec import parents_first
from ...wire.errors import ConfigError

_NODE_FILE = "framelane-node.yaml"
_DIGEST_LENGTH = 12
MANIFEST = "MAR-INF/MANIFEST.json"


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
        graph: A workflow's nodes, parents first, each with its children.
        members: The archive of each node of a workflow that is not a function.
        model_defaults: What a workflow's first node is told of its models.
    """

    path: Path
    digest: str
    identity: str
    stamp: Stamp
    packed: str
    task: str | None
    version: str = "1.0"
    graph: dict[str, list[str]] = field(default_factory=dict)
    members: dict[str, Path] = field(default_factory=dict)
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
    def files(self) -> list[Path]:
        return [self.path, *self.members.values()]


def list_archives(store: Path) -> list[Path]:
    """The store's .mar and .war files. Raises OSError if the folder cannot be read."""
    paths = (path for path in store.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix in (".mar", ".war"))


def read_members(archive: Path) -> dict[str, Path]:
    """The archive of each of a workflow's models, parents first. A model has no members."""
    if archive.suffix != ".war":
        return {}
    spec = read_serving_file(archive)
    models = spec.get("models") or {}
    nodes = (node for node in parents_first(spec["dag"]) if isinstance(models.get(node), dict))
    return {node: archive.parent / str(models[node].get("url")) for node in nodes}


def read_build(archive: Path) -> Build | None:
    """Check a whole archive and say what it is. A packed node gives None, as it is not served."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", archive.stem, re.ASCII) or "__" in archive.stem:
        raise ConfigError(f"{archive} cannot be served by that name; use letters, digits, _ and -")
    stamp = stamp_of([archive])
    if _NODE_FILE in check_archive(archive):
        return None
    members = read_members(archive)
    stamp += stamp_of([*members.values()])
    for member in members.values():
        if member.parent != archive.parent or not member.is_file():
            raise ConfigError(
                f"the workflow {archive.stem} needs {member.name}, which is not in the store; "
                "pack the workflow again"
            )
        check_archive(member)
    files, is_workflow = [archive, *members.values()], archive.suffix == ".war"
    digest, identity = _digest(archive), identity_of_archive(archive)
    if members:
        digests = [digest, *map(_digest, members.values())]
        digest = hashlib.sha256("".join(digests).encode()).hexdigest()
        identity = joined(identity, *map(identity_of_archive, members.values()))
    written = datetime.fromtimestamp(max(file.stat().st_mtime for file in files), UTC)
    return Build(
        path=archive,
        digest=digest[:_DIGEST_LENGTH],
        identity=identity,
        stamp=stamp,
        packed=written.isoformat(timespec="seconds"),
        task=next(filter(None, map(_task, files)), None),
        version="1.0" if is_workflow else _version(archive),
        graph=parents_first(read_serving_file(archive)["dag"]) if is_workflow else {},
        members=members,
        model_defaults=model_defaults(members.values()),
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _task(archive: Path) -> str | None:
    with zipfile.ZipFile(archive) as files:
        if FILE not in files.namelist():
            return None
        try:
            return str(yaml.load(files.read(FILE), BoundedLoader).get("task", "classify"))
        except (yaml.YAMLError, AttributeError):
            raise ConfigError(f"{archive} has a damaged {FILE}; pack it again") from None


def _version(archive: Path) -> str:
    with zipfile.ZipFile(archive) as files:
        return str(json.loads(files.read(MANIFEST))["model"].get("modelVersion") or "1.0")
