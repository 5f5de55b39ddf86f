"""Reading the files that people write by hand: YAML and label lists."""

from __future__ import annotations

import codecs
import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ..wire.errors import brief

_NAME_HEADINGS = ("name", "display_name", "class_name", "label", "labels", "class", "classes")
_NUMBER = re.compile(r"[0-9]+(\.0+)?")


class ConfigError(ValueError):
    """A config, label list, workflow spec or archive that cannot be used."""


def read_text(path: Path) -> str:
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    if "\0" in text:
        raise ConfigError(f"{path} is not text; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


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


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping whose scalars are all text, for the checks in wire.values to read."""
    try:
        fields = yaml.load(read_text(path), _Loader)
    except (yaml.YAMLError, ConfigError) as error:
        raise ConfigError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict | None):
        raise ConfigError(f"{path} holds {brief(fields)}; write one `name: value` on each line")
    return fields or {}


def read_labels(path: Path) -> list[str]:
    """From JSON (a list, or numbers to names), CSV, or text with one label on each line."""
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            return parse_labels(json.loads(text))
        lines = [line.strip() for line in text.strip().split("\n")]
        return parse_labels(
            _table(lines) if path.suffix.lower() in (".csv", ".tsv") else _lines(lines)
        )
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None


def parse_labels(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        if not all(str(key).isdecimal() for key in value):
            value = {number: name for name, number in value.items()}
        # TorchServe's index_to_name.json has a WordNet id before each name.
        names = {str(k).lstrip("0"): v[-1] if isinstance(v, list) else v for k, v in value.items()}
        missing = [number for number in range(len(value)) if str(number or "") not in names]
        if missing:
            raise ValueError(f"class {missing[0]} has no label; number the classes from 0")
        value = [names[str(number or "")] for number in range(len(value))]
    if not isinstance(value, list) or not value or any(isinstance(v, list | dict) for v in value):
        raise ValueError(f"the labels are {brief(value)}; give a list of names")
    if any(name in (None, "") for name in value):
        raise ValueError("a label is empty; name every class")
    return [str(name) for name in value]


def _lines(lines: list[str]) -> list[str] | dict[str, str]:
    # A blank line may stand for an unused class, so it is kept unless every label has one.
    if len(lines) > 2 and not any(lines[1::2]):
        lines = lines[::2]
    if "" in lines:
        raise ValueError(f"line {lines.index('') + 1} is blank; remove it, or name that class")
    numbered = [re.fullmatch(r"(\d+)\s*[\s,;:]\s*(.+)", line) for line in lines]
    pairs = {match[1]: match[2] for match in numbered if match}
    return pairs if len(pairs) == len(lines) and "0" in pairs else lines


def _table(lines: list[str]) -> list[str] | dict[str, str]:
    """Names alone, or a class number and a name. A header may say which column is the name."""
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    table = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)
    rows = [cells for row in table if any(cells := [cell.strip() for cell in row])]
    column = None
    for at, row in enumerate(rows[:5]):
        headings = [cell.lower().replace(" ", "_") for cell in row]
        named = [headings.index(name) for name in _NAME_HEADINGS if name in headings]
        if named and not any(map(_NUMBER.fullmatch, row)):
            rows, column = rows[at + 1 :], named[0]
            break
    labels: dict[str, str] = {}
    for place, row in enumerate(rows):
        words = [cell for cell in row if cell and not _NUMBER.fullmatch(cell)]
        names = words if column is None else row[column : column + 1]
        numbers = [cell for at, cell in enumerate(row) if at != column and _NUMBER.fullmatch(cell)]
        if len(names) != 1:
            raise ValueError(f"the row {brief(row)} has no one name; head that column `name`")
        number = numbers[0].partition(".")[0] if numbers else str(place)
        if number in labels:
            raise ValueError(f"class {number} has two rows; give each class one, with its number")
        labels[number] = names[0]
    return labels
