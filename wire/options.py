"""What a request may ask for. The same names are query keys, flags and keyword arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from . import ground as grounds
from . import shapes, values
from .errors import InputError, Notice, brief
from .fields import check_options, checks_of, declare

HEADER = "Framelane-Options"
# In this header the gateway names the query's other parameters, for the worker to warn of.
IGNORED_HEADER = "framelane-ignored"
CHOICES = ("frames", "fps", "every", "indices", "times")
SAMPLING = (*CHOICES, "keyframes", "start", "end")
# These are answered by stages, which run in the client when it streams.
STAGES = ("track", "lines", "zones", "anchor", "ground", "segments")


@dataclass(frozen=True, slots=True)
class Options:
    """What one request asks for: which frames, and what to say of each.

    Build it with `parse`, which checks the values. Each attribute is the option of the same name
    in docs/http.md, and is None or False where it was not given.
    """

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
    classes: tuple[str, ...] | None = declare(
        values.names, None, "Keep only these labels, such as person,car"
    )
    prompts: tuple[str, ...] | None = declare(
        values.texts, None, "Texts for an image-text model to score, with | between them"
    )
    tile: int | None = declare(
        values.whole(32, 16384), None, "Also run a detector on tiles of this many pixels"
    )
    track: bool | None = declare(values.flag, None, "Give each object an id that it keeps")
    lines: shapes.Shapes | None = declare(
        shapes.lines, None, "Count the tracks that cross these, such as gate:0,0.5,1,0.5"
    )
    zones: shapes.Shapes | None = declare(
        shapes.zones, None, "Time the tracks inside these polygons, each as name:x,y,x,y,x,y"
    )
    segments: bool | None = declare(values.flag, None, "List the stretches with one top label")
    adaptive: bool | None = declare(
        values.flag, None, "Run the model only where the picture changes"
    )
    anchor: str | None = declare(
        values.one_of("centre", "bottom"),
        None,
        "The point of a box that lines and zones go by: centre or bottom",
    )
    auto_rate: bool | None = declare(
        values.flag, None, "Answer only those of the chosen frames that tracking needs"
    )
    ground: grounds.Ground | None = declare(
        grounds.points, None, "For speeds: four or more points, each as x,y and then x,y in metres"
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Options:
        """Check options, and raise InputError for a wrong name or value.

        Args:
            given: Names and values, which may be text. A value of None counts as not given.
        """
        return cls(**check_options(given, checks_of(cls)))

    def __post_init__(self) -> None:
        made = [name for name in CHOICES if getattr(self, name) is not None]
        if len(made) > 1:
            raise InputError("bad_option", f"{' and '.join(made)} each choose frames; keep one")
        if self.keyframes and made and made[0] not in ("frames", "fps"):
            message = f"keyframes goes alone or with frames or fps, not with {made[0]}"
            raise InputError("bad_option", message)
        if self.track is False and self.tracks:
            message = "lines, zones and ground need tracks; leave track=false out"
            raise InputError("bad_option", message)
        if self.end is not None and self.end <= (self.start or 0):
            message = f"end is {self.end:g}, but must be after start, which is {self.start or 0:g}"
            raise InputError("bad_option", message)

    @property
    def chooses(self) -> bool:
        """Whether these options say which frames to take, beyond a range."""
        return self.keyframes or any(getattr(self, name) is not None for name in CHOICES)

    @property
    def tracks(self) -> bool:
        """Whether these options ask for tracks, or for something that needs them."""
        return bool(self.track or self.lines or self.zones or self.ground)

    def given(self) -> dict[str, Any]:
        """The options that were given, by name."""
        pairs = ((option, getattr(self, option.name)) for option in fields(self))
        return {o.name: value for o, value in pairs if value is not None and value is not o.default}

    def without(self, *names: str) -> Options:
        """A copy in which the options in `names` are not given."""
        return Options(**{key: value for key, value in self.given().items() if key not in names})

    def only(self, *names: str) -> Options:
        """A copy in which no options but those in `names` are given."""
        return Options(**{name: getattr(self, name) for name in names})

    def over(self, defaults: Options) -> Options:
        """These options, with what they leave open taken from `defaults`."""
        base = defaults.without(*CHOICES, "keyframes", "auto_rate") if self.chooses else defaults
        if self.track is False:
            base = base.without("lines", "zones", "ground")
        elif self.tracks:
            base = base.without("track")
        return replace(base, **self.given())

    def to_query(self) -> str:
        """The options as the query string that gives them back."""
        return urlencode({k: _as_text(k, v) for k, v in self.given().items()}, safe=",:")


def _as_text(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return shapes.to_text(value)
    if name == "ground":
        return grounds.to_text(value)
    if not isinstance(value, tuple):
        return str(value).lower()
    if name == "prompts" or any("," in str(item) for item in value):
        # A lone name that holds a comma needs a bar after it, to be told from a list.
        return "|".join(value) + "|" * (name == "classes" and len(value) == 1)
    return ",".join(map(str, value))


def ignored(name: str) -> Notice:
    """The warning for a query parameter that is no option."""
    hint = values.suggest(name, checks_of(Options))
    return Notice(
        "ignored", f"the query parameter {brief(name)} is no option, and was ignored; {hint}"
    )


def query_pairs(query: str) -> list[tuple[str, str]]:
    pairs = parse_qsl(query.strip().lstrip("?"), keep_blank_values=True)
    return [(name.strip(), value) for name, value in pairs]
