"""Matching a dataset's labels to a model's."""

from __future__ import annotations

import difflib
import importlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..common.errors import UserError
from ..media.datasets.items import class_number
from ..media.images.bundles import natural_key
from ..wire.errors import brief


@dataclass(frozen=True, slots=True)
class Matching:
    """Each dataset label has the model's label in `targets`, or the reason why not in `faults`."""

    targets: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def match_labels(
    given: Collection[str], model: Sequence[str], names: Sequence[str] | None = None
) -> Matching:
    """`names` is what the dataset calls the model's classes, in the model's order."""
    matching = Matching()
    if names is not None and len(names) != len(model):
        message = f"--classes lists {len(names)} names, but the model has {len(model)} classes"
        raise UserError(f"{message}; list one for each, in the model's order")
    names = names or _implied_names(given, model, matching.notes) or model
    # From the strictest spelling to the loosest. timm writes "tench, Tinca tinca".
    tables: list[tuple[Callable[[str], str], dict[str, list[str]]]] = [
        (str, _table(names, model, lambda name: [name])),
        (_plain, _table(names, model, lambda name: [_plain(name)])),
        (_plain, _table(names, model, lambda name: [_plain(name.split(",")[0])])),
        (_plain, _table(names, model, lambda name: list(map(_plain, name.split(","))))),
    ]
    numbers = {class_number(label) for label in given}
    first = int(None not in numbers and 0 not in numbers and len(model) in numbers)
    # If the model's own labels are numbers, a number that is not among them is no position.
    by_position = any(class_number(name) is None for name in names)
    if first and by_position:
        matching.notes.append(f"class numbers count from 1, since they run up to {len(model)}")
    for label in given:
        number = class_number(label)
        found = next((hits for spell, table in tables if (hits := table.get(spell(label)))), [])
        if not found and by_position and number is not None and number - first < len(model):
            found = [model[number - first]]
        if len(found) == 1:
            matching.targets[label] = found[0]
            continue
        near = difflib.get_close_matches(label, names, n=1)
        hint = f" (the nearest is {brief(near[0])})" if near else ""
        cause = f"fits several of the model's, {brief(found, 200)}" if found else None
        cause = cause or f"is not one of the model's{hint}"
        matching.faults[label] = f"its label {brief(label)} {cause}; rename it, or give --classes"
    if not matching.targets:
        raise UserError(
            f"none of the dataset's labels ({_some(sorted(given, key=natural_key))}) matches one "
            f"of the model's ({_some(names)}); use the model's names or class numbers, or list the "
            "dataset's names in the model's order in a file and give it as --classes"
        )
    return matching


def is_unnamed(model: Sequence[str]) -> bool:
    """Whether a model's labels are only the numbers of its classes."""
    return all(re.fullmatch(rf"(LABEL_|class[ _])?{n}", name) for n, name in enumerate(model))


def _implied_names(given: Collection[str], model: Sequence[str], notes: list[str]) -> list[str]:
    if is_unnamed(model) and len(given) == len(model) and not set(given) & set(model):
        notes.append("the model has no class names, so the dataset's are numbered in name order")
        return sorted(given, key=natural_key)
    wordnet = [[bool(re.fullmatch(r"n[0-9]{8}", name)) for name in side] for side in (given, model)]
    if len(model) == 1000 and "tench" in model[0] and all(wordnet[0]) and not any(wordnet[1]):
        with suppress(ImportError):
            return list(importlib.import_module("timm.data").ImageNetInfo().label_names())
    return []


def _table(
    names: Sequence[str], model: Sequence[str], spellings: Callable[[str], list[str]]
) -> dict[str, list[str]]:
    table = defaultdict[str, list[str]](list)
    for name, label in zip(names, model, strict=True):
        for spelling in spellings(name):
            if spelling and label not in table[spelling]:
                table[spelling].append(label)
    return table


def _plain(name: str) -> str:
    """The same for "Space_Shuttle", "SpaceShuttle" and "space shuttle"."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_,'()/\u2019]|(?<=[^\W\d])[-.]", "", folded)


def _some(labels: Sequence[str]) -> str:
    return ", ".join(brief(label, 30) for label in labels[:4]) + (", ..." if labels[4:] else "")
