"""Filling in a cameras file's variables, and keeping their values out of messages."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote

from ..wire.errors import ConfigError
from .document import is_disabled, within

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(\w+)(?::-([^}]*))?\})?|\{(FRIGATE_\w+)\}")
_LOGIN = re.compile(r"\w+://(.*)@", re.DOTALL)
# A shorter value is no secret, and hiding it would garble the words that it occurs in.
_SHORTEST_SECRET = 4


class Hidden(str):
    """Text that may hold a secret. A message that quotes it gets `shown` in its place."""

    shown: str

    def __new__(cls, text: str, shown: str) -> Self:
        hidden = super().__new__(cls, text)
        hidden.shown = shown
        return hidden

    def __repr__(self) -> str:
        return repr(self.shown)


class Variables:
    """Fills in ${NAME} and ${NAME:-default} from the environment, and remembers what it put in."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def fill(self, value: Any, place: str) -> Any:
        """A copy of part of the file, with every variable in its values filled in.

        Of an entry that is not enabled only the name is kept, so its variables need not be set.
        """
        if isinstance(value, Mapping):
            switch = {k: self.fill(value[k], place) for k in ("enabled", "name") if k in value}
            if is_disabled(switch) and place not in ("", "defaults"):
                return switch
            return {key: self.fill(item, within(place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, place) for item in value]
        if not isinstance(value, str):
            return value
        login = _LOGIN.match(value)

        def substitute(found: re.Match[str]) -> str:
            text = self._value_of(found, place)
            is_login = login and login.start(1) <= found.start() < login.end(1)
            # A password's @ or / must not pass for a part of the address.
            return quote(os.fsencode(text), safe=":%") if is_login else text

        text = _VARIABLE.sub(substitute, value)
        if "://" in value:
            return Hidden(text, f"{value.partition('://')[0]}://...")
        return text if text == value else Hidden(text, value)

    def hide(self, text: str) -> str:
        """`text` with each variable's name wherever its value stood."""
        secrets = sorted(self._names, key=len, reverse=True)
        pattern = "|".join(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])" for secret in secrets)
        return re.sub(pattern, lambda found: self._names[found[0]], text) if secrets else text

    def _value_of(self, found: re.Match[str], place: str) -> str:
        name, default, frigates = found.groups()
        if found[0] == "$${":
            return "${"
        if frigates:
            raise ConfigError(f"{place} has {found[0]}; write ${found[0]}")
        if name is None:
            advice = "write ${NAME}, or $${ for the signs themselves"
            raise ConfigError(f"{place} has a ${{ that starts no variable; {advice}")
        # A variable that was filled from a file often ends with that file's line end.
        text = os.environ.get(name, "").rstrip("\r\n")
        if not text and default is None:
            state = "empty" if name in os.environ else "not set"
            advice = f"set it before starting, or write ${{{name}:-default}}"
            raise ConfigError(f"{place} needs the variable {name}, which is {state}; {advice}")
        if len(text) >= _SHORTEST_SECRET:
            self._names[text] = self._names[quote(os.fsencode(text), ":%")] = f"${{{name}}}"
        return text or default
