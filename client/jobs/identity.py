"""Telling whether stored answers are those of the model that is served now."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..http.errors import ServerError

_ADDED_OPTIONS = ("anchor", "auto_rate")


def check_identity(name: str, identity: str | None, described: Mapping[str, Any]) -> None:
    """Raise `model_replaced` if a reply's `identity` is not that of the described model."""
    if identity not in (None, described.get("identity")):
        message = f"{name} was replaced meanwhile; run the command again"
        raise ServerError("model_replaced", message)


def without_identity(described: Mapping[str, Any]) -> dict[str, Any]:
    """A description in the form whose digest stands in a stored record that has no identity."""
    facts = {key: value for key, value in described.items() if key != "identity"}
    if "options" in facts:
        facts["options"] = [name for name in facts["options"] if name not in _ADDED_OPTIONS]
    return facts
