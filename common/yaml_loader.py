"""The loader for all YAML, which refuses a file that would take too long to go through."""

from __future__ import annotations

from typing import Any, NoReturn

import yaml

_MOST_LEVELS = 40
# What all aliases together may stand for, counted as one for each value and each character.
_MOST_REPEATED = 2_000_000


class BoundedLoader(yaml.SafeLoader):
    """A safe loader with limits on nesting and on aliases.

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
