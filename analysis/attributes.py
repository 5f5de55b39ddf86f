"""What a second model is asked of each object, and how its answers for several crops become one."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..wire import InputError, Options, Result, values
from ..wire.errors import brief
from ..wire.fields import check_options, checks_of
from ..wire.options import query_pairs
from ..wire.results import to_json
from .tracking.track import Record

# A stream's result has this field for the objects whose attributes have just become final.
STORED_FIELD = "object_attributes"

_EXAMPLE = "colour=siglip?prompts=a red car|a white car"
_CHECKS = {
    "model": str,
    "of": values.names,
    **{name: checks_of(Options)[name] for name in ("prompts", "classes", "threshold", "views")},
}


@dataclass(frozen=True, slots=True)
class Attribute:
    """One question about each object.

    Attributes:
        model: The served model that looks at the object's crops.
        options: What it is sent with them, such as `prompts`.
        of: The labels of the objects to ask about, or none for all.
    """

    model: str
    options: Options
    of: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The attribute in the form that gives it back."""
        return {"model": self.model, **self.options.given()} | ({"of": self.of} if self.of else {})


def check_attributes(value: Any) -> dict[str, Attribute]:
    """Attributes by name, from a dict, or from texts such as the `--attribute` flag takes."""
    texts = [value] if isinstance(value, str) else value
    pairs: list[tuple[Any, Any]]
    if isinstance(value, Mapping):
        pairs = list(value.items())
    elif isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
        pairs = [text.partition("=")[::2] for text in texts]
    else:
        raise ValueError("names that each have a model, such as {colour: {model: siglip}}")
    attributes = {}
    for given, settings in pairs:
        name = str(given).strip()
        if not name or not settings or "?" in name:
            raise ValueError(f"a name and a model for each, such as {_EXAMPLE}")
        if name in attributes:
            raise ValueError(f"attributes with different names; {brief(name)} is there twice")
        try:
            attributes[name] = _attribute(settings)
        except InputError as error:
            raise InputError(error.code, f"{name}: {error.message}") from None
    return attributes


def _attribute(settings: Any) -> Attribute:
    if isinstance(settings, Attribute):
        return settings
    if isinstance(settings, str):
        model, _, query = settings.partition("?")
        given = check_options([("model", model), *query_pairs(query)], _CHECKS)
    else:
        given = check_options(settings if isinstance(settings, Mapping) else {}, _CHECKS)
    model, labels = given.pop("model", "").strip(), given.pop("of", ())
    if not model:
        raise InputError("bad_option", "it names no model; give a served one, as in model: siglip")
    return Attribute(model, Options(**given), labels)


def pool(answers: Sequence[tuple[float, Result]], attribute: Attribute) -> Record:
    """One answer from those for an object's crops, each given with its weight.

    The label is the one with the highest mean score. Any other field, such as the text that a
    custom handler has read, gets the value with the most weight behind it.
    """
    scores: dict[str, float] = {}
    votes: dict[str, Counter[bytes]] = {}
    whole = sum(weight for weight, _ in answers)
    for weight, result in answers:
        labels = result.labels or []
        # SigLIP scores each prompt by itself, and often all of them low. The question is which.
        is_choice = len(labels) == len(attribute.options.prompts or ()) > 1
        is_choice = is_choice and min(label.score for label in labels) >= 0
        total = (sum(label.score for label in labels) if is_choice else 0) or 1
        for label in labels:
            scores[label.label] = scores.get(label.label, 0) + weight / whole * label.score / total
        for name, value in result.extra.items():
            if (text := to_json(value)) not in (b"null", b'""', b"[]"):
                votes.setdefault(name, Counter())[text] += weight  # type: ignore[assignment]
    fields = {name: json.loads(each.most_common(1)[0][0]) for name, each in votes.items()}
    if not scores:
        return fields
    best = max(scores, key=scores.__getitem__)
    own = {"label": best, "score": float(f"{scores[best]:.4g}")}
    return own | {name: value for name, value in fields.items() if name not in own}
