"""What a request may ask for. The same names are query keys, flags and keyword arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from . import values
from .errors import InputError
from .fields import check_options, checks_of, declare

HEADER = "Framelane-Options"
CHOICES = ("frames", "fps", "every", "indices", "times")
SAMPLING = (*CHOICES, "keyframes", "start", "end")


@dataclass(frozen=True, slots=True)
class Options:
    """The checked options of one request. Build it with `parse`."""

    frames: int | None = declare(values.whole(1), None, "This many frames, evenly spaced")
    fps: float | None = declare(values.positive, None, "This many frames for each second")
    every: int | None = declare(values.whole(1), None, "One frame in this many")
    indices: tuple[int, ...] | None = declare(
        values.several(values.whole(0)), None, "Exactly these frames, such as 0,5,9"
    )
    times: tuple[float, ...] | None = declare(
        values.several(values.seconds), None, "The frames showing at these seconds, such as 0.5,2"
    )
    keyframes: bool = declare(values.flag, False, "Keyframes only")
    start: float | None = declare(values.seconds, None, "Choose from this second on")
    end: float | None = declare(values.seconds, None, "Choose before this second")
    top_k: int | None = declare(values.whole(1), None, "At most this many labels or boxes a result")
    threshold: float | None = declare(values.fraction, None, "Leave out scores below this")
    window: int | None = declare(
        values.whole(1), None, "Frames in each sliding clip, for a clip model"
    )
    hop: int | None = declare(values.whole(1), None, "Frames from one clip's start to the next")
    views: int | None = declare(values.whole(1, 10), None, "Average this many flips and crops")
    stream: bool = declare(values.flag, False, "Send JSON Lines as results are ready")
    describe: bool = declare(values.flag, False, "Reply with what the model takes")

    @classmethod
    def parse(cls, given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Options:
        """Check names and values, which may be text. A value of None counts as not given."""
        return cls(**check_options(given, checks_of(cls)))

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
