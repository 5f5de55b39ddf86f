"""Reads a YAML file of settings, and reports what is wrong with it as a ConfigError."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NoReturn

import yaml

from ..wire.errors import ConfigError, InputError
from .text_files import read_text

_SYNTAX = (
    "indent with plain spaces, not tabs or no-break spaces, and put quotes around a value that "
    "holds any of : # { * !"
)
_MOST_LEVELS = 40
# What all aliases together may stand for, counted as one for each value and each character.
_MOST_REPEATED = 2_000_000


class BoundedLoader(yaml.SafeLoader):
    """The loader for all YAML. It is a safe one, with limits on nesting and on aliases.

    An alias costs nothing to load, but whatever goes through the result pays for each use of it. So
    each part is measured as it would be with its aliases written out.
    """

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._level = self._repeated = 0
        # The size and the depth of each part that has been read to its end.
        self._measures: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._check_depth(1, event)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        assert node
        if not isinstance(event, yaml.AliasEvent):
            self._measures[node] = self._measure(node)
            return node
        if node not in self._measures:
            _refuse("an alias stands inside its own anchor; remove it", event)
        size, depth = self._measures[node]
        self._check_depth(depth, event)
        self._repeated += size
        if self._repeated > _MOST_REPEATED:
            _refuse(
                f"the aliases so far stand for over {_MOST_REPEATED:,} characters; use fewer "
                "aliases inside anchors",
                event,
            )
        return node

    def _check_depth(self, depth: int, event: yaml.Event) -> None:
        if self._level + depth > _MOST_LEVELS:
            _refuse(f"values are nested over {_MOST_LEVELS} deep; flatten them", event)

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value), 1
        is_mapping = isinstance(node, yaml.MappingNode)
        parts = [part for pair in node.value for part in pair] if is_mapping else node.value
        sizes, depths = zip((0, 0), *(self._measures[part] for part in parts), strict=True)
        return 1 + sum(sizes), 1 + max(depths)


def _refuse(problem: str, event: yaml.Event) -> NoReturn:
    assert event.start_mark
    raise yaml.YAMLError(f"line {event.start_mark.line + 1}: {problem}")


class _Loader(BoundedLoader):
    """Keeps a label such as `no` or `007` as text, and refuses a repeated key."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        """JSON spells a character beyond U+FFFF as two escapes, which PyYAML leaves apart."""
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in lines:
                raise ConfigError(f"{key.value} is given twice (line {lines[key.value]})")
            lines[key.value] = key.start_mark.line + 1
        return node


def parse_yaml(text: str | bytes) -> dict[str, Any]:
    """Its errors, unlike YAML's own, never quote a line, which may hold a password."""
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
    """A YAML mapping whose scalars are all text, for the checks in wire.values to read.

    `packed` says that `pack` wrote the file into an archive. Such a file is always UTF-8, so an
    archive does not need the package that decodes users' files.
    """
    try:
        return parse_yaml(path.read_bytes() if packed else read_text(path))
    except InputError as error:
        raise ConfigError(error.message) from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
