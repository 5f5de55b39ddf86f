"""Reading a file of cameras as plain values, with its variables filled in and its secrets hidden.

Every mistake is a ConfigError that names its place, such as cameras.door.fps.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from ..common.text_files import read_text
from ..common.yaml_files import parse_yaml
from ..wire import InputError, values
from ..wire.errors import ConfigError
from ..wire.fields import Checks, check_settings

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(\w+)(?::-([^}]*))?\})?|\{(FRIGATE_\w+)\}")
_LOGIN = re.compile(r"\w+://(.*)@", re.DOTALL)
_UNITS = {"": 1, "ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60,
          "h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}  # fmt: skip
_AMOUNT = r"(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"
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
        """A copy of part of the file, with every variable in its values filled in."""
        if isinstance(value, Mapping):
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


def read_document(path: Path) -> dict[str, Any]:
    """The file's mapping. A mistake does not name the file, which the caller does."""
    try:
        return parse_yaml(read_text(path))
    except InputError as error:
        raise ConfigError(error.message.removeprefix(f"{path} ")) from None


def within(place: str, key: object) -> str:
    """The place of `key`. A key may be a mistyped line, so any value in it is left out."""
    name = re.sub(r"([:=]).+", r"\1...", str(key))
    return f"{place}.{name}" if place else name


def section(value: Any, place: str, aliases: Mapping[str, str] | None = None) -> dict[str, Any]:
    """A mapping of settings, each under its usual name, so that Max-Latency is max_latency."""
    if not isinstance(value, Mapping | None):
        raise ConfigError(f"{place} must hold settings, with one `name: value` on each line")
    settings: dict[str, Any] = {}
    for key, item in (value or {}).items():
        name = re.sub(r"[-\s]+", "_", within("", key).strip().lower())
        name = (aliases or {}).get(name, name)
        if name in settings:
            raise ConfigError(f"{within(place, name)} is given twice, once as {key}; keep one")
        settings[name] = item
    return settings


def checked(value: Any, place: str, checks: Checks, **aliases: str) -> dict[str, Any]:
    """A mapping of settings, each after its check. `aliases` are other names for them."""
    return check_settings(section(value, place, aliases), checks, f"{place}.")


def named(value: Any, place: str) -> dict[str, Any]:
    """Things by their names, from a mapping or from a list in which each has a `name`."""
    if isinstance(value, Mapping | None):
        entries = list((value or {}).items())
    elif isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        entries = [_with_name(item) for item in value]
    else:
        raise ConfigError(f"{place} must give each entry a name, as `name:` on a line of its own")
    things: dict[str, Any] = {}
    for name, thing in entries:
        if not isinstance(name, str) or not name.strip() or "://" in name:
            raise ConfigError(f"entry {len(things) + 1} of {place} needs a name")
        if name.strip() in things:
            raise ConfigError(f"{within(place, name)} is given twice; rename one")
        things[name.strip()] = thing
    return things


def _with_name(item: Mapping[str, Any]) -> tuple[Any, Any]:
    if "name" in item:
        return item["name"], {key: value for key, value in item.items() if key != "name"}
    return next(iter(item.items())) if len(item) == 1 else (None, item)


@contextmanager
def at_place(place: str) -> Iterator[None]:
    """Turn what the client says of a bad value into a mistake at `place`."""
    try:
        yield
    except InputError as error:
        raise ConfigError(f"{place}: {error.message}") from None
    except OSError as error:
        raise ConfigError(f"{place}: {error.filename}: {error.strerror}") from None


def text(value: Any) -> str:
    """The check for a piece of text. It quotes nothing, as the text may be a password."""
    if not isinstance(value, str) or "\0" in value:
        raise InputError("bad_option", "it must be one piece of text; put it in quotes")
    return value


def anything(value: Any) -> Any:
    """The check for a part of the file that is checked later."""
    return value


def path_from(folder: Path) -> values.Check[str]:
    """The check for a path, which is taken from `folder` unless it is absolute."""
    return lambda value: str(folder / os.path.expanduser(text(value).strip()))


def duration(value: Any) -> float:
    """The check for a length of time, in seconds or with units."""
    written = str(value).strip().lower()
    parts = re.findall(_AMOUNT, written) if re.fullmatch(f"(?>{_AMOUNT})+", written) else []
    scales = [_UNITS.get(unit, _UNITS.get(unit.removesuffix("s"))) for _, unit in parts]
    if not parts or None in scales or (len(parts) > 1 and not all(unit for _, unit in parts)):
        raise ValueError("seconds, or a time such as 30s, 5m or 1h30m")
    return sum(float(part[0]) * (scale or 0) for part, scale in zip(parts, scales, strict=True))
