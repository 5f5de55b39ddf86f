"""Declaring named values with their checks, and checking what a user gave for them.

Request options, stream settings, model configs and workflow specs are all declared and checked
here, so a misspelt name or a bad value gets the same kind of message everywhere.

This does not use pydantic, which every command and every archive would then have to import. The
checks themselves, with their messages, would all remain as its validators.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import field, fields
from typing import Any

from .errors import ConfigError, InputError, brief
from .values import Check, suggest

Checks = Mapping[str, Check[Any]]
Given = Mapping[str, Any] | Iterable[tuple[str, Any]]


def declare(check: Check[Any], default: Any = None, meaning: str = "", **more: Any) -> Any:
    """A dataclass field that knows its check, and what it means in a few words for `--help`."""
    return field(default=default, metadata={"check": check, "meaning": meaning, **more})


def checks_of(record: type) -> dict[str, Check[Any]]:
    """The check of each field of a dataclass whose fields were made with `declare`."""
    return {item.name: item.metadata["check"] for item in fields(record)}


def check_names(given: Iterable[str], known: Collection[str], noun: str = "option") -> None:
    """Raise `bad_option` for a name that is not known. `noun` is what the message calls it."""
    _check(((name, None) for name in given), dict.fromkeys(known, str), noun, None, _bad_option)


def check_options(given: Given, checks: Checks) -> dict[str, Any]:
    """What a caller gave, with each value after its check. A mistake raises `bad_option`."""
    return _check(given, checks, "option", None, _bad_option)


def check_settings(given: Given, checks: Checks, prefix: str = "") -> dict[str, Any]:
    """What a file gave, with each value after its check. A mistake raises ConfigError.

    `prefix` says where in the file these names stand, such as "limits.".
    """
    return _check(given, checks, "setting", prefix, ConfigError)


def _bad_option(message: str) -> InputError:
    return InputError("bad_option", message)


def _check(
    given: Given, checks: Checks, noun: str, prefix: str | None, fault: Callable[[str], Exception]
) -> dict[str, Any]:
    """A value of None counts as not given. A name may be repeated only with the same value."""
    parsed: dict[str, Any] = {}
    for name, value in given.items() if isinstance(given, Mapping) else given:
        place = f"{prefix or ''}{name}"
        if name not in checks:
            shown = brief(name) if prefix is None else place
            raise fault(f"unknown {noun} {shown}; {suggest(str(name), checks)}")
        if value is None:
            continue
        try:
            checked = checks[name](value)
        except ConfigError:
            raise
        except InputError as error:
            raise fault(f"{place}: {error}") from None
        except ValueError as error:
            raise fault(f"{place} is {brief(value)}, but must be {error}") from None
        if name in parsed and parsed[name] != checked:
            raise fault(f"{place} is given as {brief(parsed[name])} and {brief(checked)}; keep one")
        parsed[name] = checked
    return parsed
