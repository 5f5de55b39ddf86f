"""What a request may ask for. The same names are query keys, flags and keyword arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from . import values
from .errors import InputError, brief

HEADER = "Framelane-Options"
CHOICES = ("frames", "fps", "every", "indices", "times")
SAMPLING = (*CHOICES, "keyframes", "start", "end")


def _option(check: values.Check[Any], meaning: str, default: Any = None) -> Any:
    return field(default=default, metadata={"check": check, "meaning": meaning})


@dataclass(frozen=True, slots=True)
class Options:
    """The checked options of one request. Build it with `parse`."""

    frames: int | None = _option(values.whole(1), "This many frames, evenly spaced")
    fps: float | None = _option(values.positive, "This many frames for each second")
    every: int | None = _option(values.whole(1), "One frame in this many")
    indices: tuple[int, ...] | None = _option(
        values.several(values.whole(0)), "Exactly these frames, such as 0,5,9"
    )
    times: tuple[float, ...] | None = _option(
        values.several(values.seconds), "The frames showing at these seconds, such as 0.5,2"
    )
    keyframes: bool = _option(values.flag, "Keyframes only", False)
    start: float | None = _option(values.seconds, "Choose from this second on")
    end: float | None = _option(values.seconds, "Choose before this second")
    top_k: int | None = _option(values.whole(1), "At most this many labels or boxes a result")
    threshold: float | None = _option(values.fraction, "Leave out scores below this")
    window: int | None = _option(values.whole(1), "Frames in each sliding clip, for a clip model")
    hop: int | None = _option(values.whole(1), "Frames from one clip's start to the next")
    views: int | None = _option(values.whole(1, 10), "Average this many flips and crops")
    stream: bool = _option(values.flag, "Send JSON Lines as results are ready", False)
    describe: bool = _option(values.flag, "Reply with what the model takes", False)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Options:
        """Check names and values, which may be text. A value of None counts as not given."""
        checks = {option.name: option.metadata["check"] for option in fields(cls)}
        parsed: dict[str, Any] = {}
        for name, value in given.items() if isinstance(given, Mapping) else given:
            if name not in checks:
                hint = values.suggest(str(name), checks)
                raise InputError("bad_option", f"unknown option {brief(name)}; {hint}")
            if value is None:
                continue
            try:
                checked = checks[name](value)
            except ValueError as error:
                message = f"{name} is {brief(value)}, but must be {error}"
                raise InputError("bad_option", message) from None
            if parsed.setdefault(name, checked) != checked:
                message = f"{name} is given as {brief(parsed[name])} and {brief(checked)}; keep one"
                raise InputError("bad_option", message)
        return cls(**parsed)

    def __post_init__(self) -> None:
        made = [name for name in CHOICES if getattr(self, name) is not None]
        if len(made) > 1:
            raise InputError("bad_option", f"{' and '.join(made)} each choose frames; keep one")
        if self.keyframes and made and made[0] not in ("frames", "fps"):
            message = f"keyframes goes alone or with frames or fps, not with {made[0]}"
            raise InputError("bad_option", message)
        if self.end is not None and self.end <= (self.start or 0):
            message = f"end is {self.end:g}, but must be after start, which is {self.start or 0:g}"
            raise InputError("bad_option", message)

    @property
    def chooses(self) -> bool:
        """Whether these options say which frames to take, beyond a range."""
        return self.keyframes or any(getattr(self, name) is not None for name in CHOICES)

    def given(self) -> dict[str, Any]:
        pairs = ((option.name, getattr(self, option.name)) for option in fields(self))
        return {name: value for name, value in pairs if value is not None and value is not False}

    def without(self, *names: str) -> Options:
        return Options(**{key: value for key, value in self.given().items() if key not in names})

    def over(self, defaults: Options) -> Options:
        """These options, with what they leave open taken from `defaults`."""
        base = defaults.without(*CHOICES, "keyframes") if self.chooses else defaults
        return replace(base, **self.given())

    def to_query(self) -> str:
        def text(value: Any) -> str:
            return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()

        return urlencode({name: text(value) for name, value in self.given().items()}, safe=",")


def query_pairs(query: str) -> list[tuple[str, str]]:
    pairs = parse_qsl(query.strip().lstrip("?"), keep_blank_values=True)
    return [(name.strip(), value) for name, value in pairs]
