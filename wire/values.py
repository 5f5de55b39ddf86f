"""Checks for single values, shared by request options and model configs.

Each takes text or a Python value, and raises ValueError with what it expected.
"""

from __future__ import annotations

import difflib
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
Check = Callable[[Any], T]

_MOST_TEXTS = 2000
_UNITS = {"": 1, "ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60,
          "h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}  # fmt: skip
_AMOUNT = r"(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"


def whole(least: int, most: int = 2**53) -> Check[int]:
    def check(value: Any) -> int:
        try:
            parsed = int(value) if isinstance(value, str) else operator.index(value)
        except (TypeError, ValueError):
            parsed = least - 1
        if isinstance(value, bool) or not least <= parsed <= most:
            bounds = f"{least} or more" if most == 2**53 else f"{least} to {most}"
            raise ValueError(f"a whole number, {bounds}")
        return parsed

    return check


def number(expected: str, allowed: Callable[[float], bool]) -> Check[float]:
    def check(value: Any) -> float:
        try:
            parsed = float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = math.nan
        if isinstance(value, bool) or not math.isfinite(parsed) or not allowed(parsed):
            raise ValueError(expected)
        return parsed

    return check


positive = number("a number above 0", lambda value: value > 0)
seconds = number("a number of seconds, 0 or more", lambda value: value >= 0)
fraction = number("a number from 0 to 1", lambda value: 0 <= value <= 1)


def duration(value: Any) -> float:
    """The check for a length of time, in seconds or with units."""
    written = str(value).strip().lower()
    parts = re.findall(_AMOUNT, written) if re.fullmatch(f"(?>{_AMOUNT})+", written) else []
    scales = [_UNITS.get(unit, _UNITS.get(unit.removesuffix("s"))) for _, unit in parts]
    if not parts or None in scales or (len(parts) > 1 and not all(unit for _, unit in parts)):
        raise ValueError("seconds, or a time such as 30s, 5m or 1h30m")
    return sum(float(part[0]) * (scale or 0) for part, scale in zip(parts, scales, strict=True))


def flag(value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "1", "yes", "false", "0", "no"):
        raise ValueError("true or false")
    return text in ("true", "1", "yes")


def one_of(*choices: str) -> Check[str]:
    """Case, hyphens, underscores and the spelling of "centre" make no difference."""

    def folded(value: Any) -> str:
        return re.sub("[-_]", "", str(value).strip().lower()).replace("center", "centre")

    def check(value: Any) -> str:
        for choice in choices:
            if folded(value) == folded(choice):
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return check


def several(each: Check[T]) -> Check[tuple[T, ...]]:
    def check(value: Any) -> tuple[T, ...]:
        if isinstance(value, str):
            value = value.split(",")
        try:
            items = list(value)
        except TypeError:
            items = [value]
        try:
            return tuple(each(item) for item in items or [None])
        except ValueError as error:
            raise ValueError(f"a list in which each is {error}") from None

    return check


def texts(value: Any) -> tuple[str, ...]:
    """Texts with | between them, or a list. Each keeps its case and script, and counts once."""
    items = value.split("|") if isinstance(value, str) else value
    if not isinstance(items, Iterable) or isinstance(items, bytes | Mapping):
        items = [items]
    kept = [str(item).strip() for item in items if isinstance(item, str | int)]
    if not any(kept) or len(kept) > _MOST_TEXTS:
        raise ValueError(f"1 to {_MOST_TEXTS} texts")
    if any("|" in text for text in kept):
        raise ValueError("texts with no | inside them")
    if any("\ufffd" in text for text in kept):
        raise ValueError("UTF-8 text; in a header or an address, percent-encode it")
    return tuple(dict.fromkeys(filter(None, kept)))


def names(value: Any) -> tuple[str, ...]:
    """Like `texts`, but commas separate too, unless there is a | to do that."""
    return texts(value.split(",") if isinstance(value, str) and "|" not in value else value)


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = list(known)
    near = difflib.get_close_matches(name[:100].lower(), names, n=1)
    return f"did you mean {near[0]}?" if near else f"the choices are {', '.join(names)}"
