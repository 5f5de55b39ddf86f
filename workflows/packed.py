"""A node that is packed as a .mar of its own, so that it can have several workers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..common.yaml_files import read_yaml
from ..handlers.config import check_defaults, check_version
from ..wire import values
from ..wire.errors import ConfigError
from .base import Node
from .frames import crop_to_boxes, decode, transform
from .merging import merge

FILE = "framelane-node.yaml"
NODES: dict[str, Node] = {
    "decode": decode,
    "transform": transform,
    "crop_to_boxes": crop_to_boxes,
    "merge": merge,
}


def make_node(kind: str, settings: dict[str, Any]) -> Node:
    if kind not in NODES:
        raise ConfigError(f"there is no node {kind}; {values.suggest(kind, NODES)}")
    node = NODES[kind].using(**settings)
    if settings.get("defaults"):  # `pack` has already told a user's own rate from the stock one
        node.settings["defaults"] = check_defaults(settings["defaults"])
    return node


def load_node(folder: Path) -> Node:
    fields = read_yaml(folder / FILE, packed=True)
    check_version(fields["version"])
    return make_node(fields["node"], fields["settings"] or {})
