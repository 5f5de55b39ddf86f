"""The option `classes`, which keeps only some of a model's labels."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import Any

from ...wire import InputError
from ...wire.errors import brief

_NEAREST = 3
_LISTED = 10


def chosen_classes(
    names: Sequence[str] | None, labels: Sequence[str] | None, count: int | None = None
) -> list[int] | None:
    """The numbers of the classes that a request names, or None if it names none.

    Args:
        names: The request's `classes`. An unknown one raises `bad_option`.
        labels: The model's labels. If it has none, its classes go by their numbers.
        count: How many classes the model has, if that is known.
    """
    if not names:
        return None
    if not labels:
        return sorted({_number(name, count) for name in names})
    known, wanted = set(labels), set(names)
    for name in names:
        if name not in known:
            message = f"classes has {brief(name)}, which is not one of this model's labels"
            raise InputError("bad_option", f"{message}; {_advice(name, labels)}")
    return [number for number, label in enumerate(labels) if label in wanted]


def only_classes(fields: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """A result without other labels and boxes, which a custom `postprocess` may have left in."""
    wanted = set(names)
    return fields | {
        key: [each for each in items if not isinstance(each, dict) or each.get("label") in wanted]
        for key in ("labels", "boxes")
        if isinstance(items := fields.get(key), list)
    }


def _number(name: str, count: int | None) -> int:
    if name.isdecimal() and len(name) < 10 and (count is None or int(name) < count):
        return int(name)
    last = "" if count is None else f" to {count - 1}"
    message = f"classes has {brief(name)}, but this model was packed with no labels"
    raise InputError("bad_option", f"{message}; give class numbers, from 0{last}")


def _advice(name: str, labels: Sequence[str]) -> str:
    by_folded = {label.casefold(): label for label in labels}
    folded = name[:100].casefold()
    near = difflib.get_close_matches(folded, by_folded, _NEAREST)
    # A word of a long label, such as "phone" of "cell phone", is too short to count as close.
    holding = [label for label in by_folded if folded in label.replace(",", " ").split()]
    if nearest := [by_folded[label] for label in dict.fromkeys(holding + near)][:_NEAREST]:
        advice = f"did you mean {' or '.join(map(repr, nearest))}?"
        if any("," in label for label in nearest):
            return f"{advice} Put a | after a name that holds a comma"
        return advice
    listed = ", ".join(labels[:_LISTED])
    if len(labels) > _LISTED:
        return f"they start with {listed}, and the option describe lists them all"
    return f"they are {listed}"
