"""Reads YAML settings and label files, and reports what is wrong with them as a ConfigError."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from ..wire.errors import ConfigError, InputError
from . import text_files
from .yaml_loader import BoundedLoader

_SYNTAX = (
    "indent with plain spaces, not tabs or no-break spaces, and put quotes around a value that "
    "holds any of : # { * !"
)


class _Loader(BoundedLoader):
    """Keeps a label such as `no` or `007` as text, and refuses a repeated key."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in lines:
                raise ConfigError(f"{key.value} is given twice (line {lines[key.value]})")
            lines[key.value] = key.start_mark.line + 1
        return node


def parse_yaml(text: str | bytes) -> dict[str, Any]:
    """A YAML mapping whose scalars are all text, for the checks in wire.values to read.

    Unlike YAML's own errors, these never quote a line, which may hold a password.
    """
    try:
        fields = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        problem = re.sub(r"(alias|tag|handle) '.*'", r"\1", error.problem or "")
        start = error.context_mark
        since = f" ({error.context} from line {start.line + 1})" if start else ""
        where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise ConfigError(f"{where} is not valid YAML: {problem}{since}; {_SYNTAX}") from None
    except yaml.YAMLError as error:
        raise ConfigError(str(error).splitlines()[0]) from None
    if not isinstance(fields, dict | None):
        raise ConfigError("it holds no settings; write one `name: value` on each line")
    return fields or {}


def read_yaml(path: Path, *, packed: bool = False) -> dict[str, Any]:
    """`parse_yaml` for a file.

    `packed` says that `pack` wrote the file into an archive. Such a file is always UTF-8, so an
    archive does not need the package that decodes users' files.
    """
    try:
        return parse_yaml(path.read_bytes() if packed else text_files.read_text(path))
    except InputError as error:
        raise ConfigError(error.message) from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def read_labels(path: Path) -> list[str]:
    """The class names in the label file that a config names."""
    try:
        return text_files.read_labels(path)
    except InputError as error:
        raise ConfigError(error.message) from None
