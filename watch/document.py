"""What every section of a cameras file has in common, and the kinds of value in them.

Every mistake is a ConfigError that names its place, such as cameras.door.fps.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, PlainValidator, ValidationError, ValidationInfo, model_validator

from ..wire import InputError, values
from ..wire.errors import ConfigError, brief


class Mistake(ValueError):
    """What a validator raises to give a whole message. {place} in it stands for where that is."""


class Section(BaseModel):
    """Some settings. Max-Latency is max_latency, and one that is empty is None or its default.

    Attributes:
        bare: The setting that plain text stands for, in place of the whole section.
        aliases: Other names for the settings.
        misplaced: What to say of names that belong somewhere else.
    """

    bare: ClassVar[str | None] = None
    aliases: ClassVar[Mapping[str, str]] = {}
    misplaced: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def read(cls, value: Any, place: str, folder: Path = Path()) -> Self:
        """Check the section at `place` in a file. Its paths are taken from `folder`."""
        try:
            return cls.model_validate(value, context=folder)
        except ValidationError as error:
            fault = error.errors()[0]
        place = reduce(within, fault["loc"], place)
        cause = fault.get("ctx", {}).get("error", "something else")
        if fault["type"] == "missing":
            section, _, name = place.rpartition(".")
            raise ConfigError(f"{section} has no {name}; give it one, or remove it")
        if isinstance(cause, Mistake):
            text = str(cause).replace("{place}.", place and f"{place}.")
            raise ConfigError(text.replace("{place}", place))
        if isinstance(cause, InputError):
            raise ConfigError(f"{place}: {cause}")
        raise ConfigError(f"{place} is {brief(fault['input'])}, but must be {cause}")

    def given(self) -> dict[str, Any]:
        """The settings that the file has, by name."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @model_validator(mode="before")
    @classmethod
    def _with_usual_names(cls, value: Any) -> Any:
        is_list = isinstance(value, list) and not any(isinstance(v, Mapping) for v in value)
        if cls.bare and (isinstance(value, str) or is_list):
            value = {cls.bare: value}
        if not isinstance(value, Mapping | None):
            raise Mistake("{place} must hold settings, with one `name: value` on each line")
        given: dict[str, Any] = {}
        for key, item in (value or {}).items():
            name = re.sub(r"[-\s]+", "_", within("", key).strip().lower())
            name = cls.aliases.get(name, name)
            if name in given:
                raise Mistake(f"{{place}}.{name} is given twice, once as {key}; keep one")
            if name in cls.misplaced:
                raise Mistake(f"{{place}}.{name} {cls.misplaced[name]}")
            if name not in cls.model_fields:
                advice = values.suggest(name, cls.model_fields)
                raise Mistake(f"unknown setting {{place}}.{name}; {advice}")
            given[name] = item
        return {
            n: v for n, v in given.items() if v is not None or cls.model_fields[n].default is None
        }


def within(place: str, key: object) -> str:
    """The place of `key`. A key may be a mistyped line, so any value in it is left out."""
    name = re.sub(r"([:=]).+", r"\1...", str(key))
    return f"{place}.{name}" if place else name


def is_disabled(entry: Any) -> bool:
    """Whether a part of the file says `enabled: false`."""
    with suppress(ValueError):
        return isinstance(entry, Mapping) and not values.flag(entry.get("enabled"))
    return False


def named(value: Any) -> dict[str, Any]:
    """Things by their names, from a mapping or from a list in which each has a `name`."""
    if isinstance(value, Mapping | None):
        entries = list((value or {}).items())
    elif isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        entries = [_with_name(item) for item in value]
    else:
        raise Mistake("{place} must give each entry a name, as `name:` on a line of its own")
    things: dict[str, Any] = {}
    for name, thing in entries:
        if not isinstance(name, str) or not name.strip() or "://" in name:
            raise Mistake(f"entry {len(things) + 1} of {{place}} needs a name")
        if name.strip() in things:
            raise Mistake(f"{within('{place}', name)} is given twice; rename one")
        things[name.strip()] = thing
    return things


def _with_name(item: Mapping[str, Any]) -> tuple[Any, Any]:
    if "name" in item:
        return item["name"], {key: value for key, value in item.items() if key != "name"}
    return next(iter(item.items())) if len(item) == 1 else (None, item)


def text(value: Any) -> str:
    """The check for a piece of text. It quotes nothing, as the text may be a password."""
    if not isinstance(value, str) or "\0" in value:
        raise InputError("bad_option", "it must be one piece of text; put it in quotes")
    return value


def path(value: Any, info: ValidationInfo) -> str:
    """The check for a path, which is taken from the file's folder unless it is absolute."""
    return os.path.join(info.context or "", Path(os.path.expanduser(text(value).strip())))


Text = Annotated[str, PlainValidator(text)]
Flag = Annotated[bool, PlainValidator(values.flag)]
Names = Annotated[tuple[str, ...], PlainValidator(values.names)]
FilePath = Annotated[str, PlainValidator(path)]
Duration = Annotated[float, PlainValidator(values.duration)]
Seconds = Annotated[float, PlainValidator(lambda value: values.positive(values.duration(value)))]
