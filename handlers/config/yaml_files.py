"""Reads YAML settings and label files, and reports what is wrong with them as a ConfigError."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from ...media import textfiles
from ...wire.errors import ConfigError, InputError, brief


class _Loader(yaml.SafeLoader):
    """Keeps a label such as `no` or `007` as text, and refuses a repeated key."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if names.count(key.value) > 1:
                raise ConfigError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, *, packed: bool = False) -> dict[str, Any]:
    """A YAML mapping whose scalars are all text, for the checks in wire.values to read.

    `packed` says that `pack` wrote the file into an archive. Such a file is always UTF-8, so an
    archive does not need the package that decodes users' files.
    """
    try:
        fields = yaml.load(path.read_bytes() if packed else textfiles.read_text(path), _Loader)
    except InputError as error:
        raise ConfigError(error.message) from None
    except (yaml.YAMLError, ConfigError) as error:
        raise ConfigError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict | None):
        raise ConfigError(f"{path} holds {brief(fields)}; write one `name: value` on each line")
    return fields or {}


def read_labels(path: Path) -> list[str]:
    """The class names in the label file that a config names."""
    try:
        return textfiles.read_labels(path)
    except InputError as error:
        raise ConfigError(error.message) from None
