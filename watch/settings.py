"""The settings of a cameras file, each declared once. docs/watch.md describes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    create_model,
)

from ..client import Client
from ..client.client import DEFAULT_URL
from ..client.flow.settings import NOT_IN_STREAMS, StreamSettings
from ..client.http.tokens import read_token
from ..wire import Options, shapes, values
from .document import Duration, FilePath, Flag, Mistake, Seconds, Section, Text, named
from .receivers.settings import KINDS, Certificates
from .rules import Rule, alerts_by_name

# What to write in place of the keys that a Frigate user may bring along.
_FRIGATES = {
    "ffmpeg": "write source: ADDRESS",
    "detect": "write fps: 5 in its place",
    "detectors": "write model: NAME, for a model that framelane serve has",
    "objects": "write classes: [person, car]",
    "review": "write alerts",
    "motion": "write adaptive: true to run the model only where the picture changes",
    "record": "write clips: true for the seconds around each event",
    "go2rtc": "give each camera its source",
}
_OF_FRIGATE = {name: f"is a setting of Frigate's; {advice}" for name, advice in _FRIGATES.items()}


class ServerSettings(Section):
    """Where a camera's frames go."""

    bare = "url"

    url: Text = Field(DEFAULT_URL, description="The server's inference address", repr=False)
    token: Text = Field("", description="Its inference token", repr=False)
    token_file: FilePath = Field("", description="A file that holds the token")
    timeout: Seconds = Field(30.0, description="How long to wait for a reply")

    def connect(self) -> Client:
        """A new client. The token's file is read each time, since a server may renew its token."""
        token = read_token(self.token or None, Path(self.token_file) if self.token_file else None)
        return Client(self.url, token=token, timeout=self.timeout)


def _brief(seconds: float) -> float:
    if seconds > 60:
        raise ValueError("at most a minute, as Framelane is not a recorder")
    return seconds


class ClipSettings(Section):
    bare = "enabled"

    enabled: Flag = Field(True, description="Whether events get clips")
    before: Annotated[Duration, AfterValidator(_brief)] = Field(5.0, description="The lead-in")
    after: Annotated[Duration, AfterValidator(_brief)] = Field(5.0, description="The follow-on")


def _with_unit(value: Any) -> Any:
    """A bare 30 may be meant as days or as gigabytes, and a wrong guess would delete files."""
    if not str(value).strip()[-1:].isalpha():
        raise ValueError("a number with its unit, such as 30d for a time or 5GB for a size")
    return value


def _size(value: Any) -> int:
    try:
        return int(TypeAdapter(ByteSize).validate_python(_with_unit(value)))
    except ValidationError:
        raise ValueError("a size, such as 500MB or 5GB") from None


_Age = Annotated[Seconds, BeforeValidator(_with_unit)]
_DAY = 86400.0


class StorageSettings(Section):
    bare = "folder"

    folder: FilePath | None = Field(None, description="Where the store is")
    keep: _Age = Field(14 * _DAY, description="How long pictures and clips are kept")
    max_size: Annotated[int, PlainValidator(_size)] = Field(5 * 10**9, description="Of them all")
    keep_events: _Age = Field(365 * _DAY, description="How long events and records are kept")


class _Shape(Section):
    """A line or a zone, as the option has it or with `coordinates` as in Frigate."""

    bare = "coordinates"
    aliases: ClassVar = {"points": "coordinates"}
    misplaced: ClassVar = dict.fromkeys(
        ("objects", "loitering_time"), "belongs in an alert; move it under alerts"
    )

    coordinates: Any = ()


def _shapes(check: values.Check[shapes.Shapes]) -> Any:
    """The type of `lines` or `zones`, whose points go through the option's own `check`."""

    def by_name(value: Any) -> dict[str, Any]:
        if isinstance(value, str | list) and all(isinstance(item, str) for item in value):
            return {name: list(points) for name, points in check(value).items()}
        return named(value)

    def points_of(shape: _Shape) -> shapes.Points:
        given = shape.coordinates
        if isinstance(given, list) and all(isinstance(point, str) for point in given):
            given = ",".join(given)  # each may be a pair, as in "- 0.1,0.5"
        try:
            [points] = check({"it": given}).values()
        except ValueError as error:
            raise Mistake(f"{{place}}: expected {error}".replace("'it'", "it")) from None
        if max(points) > 1:
            message = f"{{place}} has {max(points):g}, but points are fractions from 0 to 1"
            raise Mistake(f"{message}; divide each x by the width, and each y by the height")
        return points

    shape = Annotated[_Shape, AfterValidator(points_of)]
    return Annotated[dict[str, shape | None], BeforeValidator(by_name)]


def _switch(value: Any) -> bool:
    """True or false, which may stand under `enabled` as in Frigate."""
    is_frigates = isinstance(value, Mapping) and list(value) == ["enabled"]
    return values.flag(value["enabled"] if is_frigates else value)


_Alerts = Annotated[dict[str, Rule | None], BeforeValidator(alerts_by_name)]
_Switch = Annotated[bool, PlainValidator(_switch)]

if TYPE_CHECKING:
    _Keywords = Section

    class _WithReceivers(BaseModel): ...

else:
    # The request options and stream settings keep their own checks. These take more forms here.
    _TYPES = {
        **dict.fromkeys(("duration", "max_latency", "camera_timeout"), Seconds),
        "annotate": FilePath,
        "ca_file": Certificates,
        "lines": _shapes(shapes.lines),
        "zones": _shapes(shapes.zones),
    }
    _Keywords = create_model(
        "Keywords",
        __base__=Section,
        **{
            each.name: (
                _TYPES.get(each.name, Annotated[object, PlainValidator(each.metadata["check"])])
                | None,
                Field(None, description=each.metadata["meaning"]),
            )
            for each in (*fields(StreamSettings), *fields(Options))
            # Those with no meaning to show are for Python alone.
            if (each.metadata["meaning"] or each.name == "attributes")
            and each.name not in NOT_IN_STREAMS
        },
    )
    _WithReceivers = create_model("Receivers", **dict.fromkeys(KINDS, (Any, None)))


class Defaults(_Keywords):
    """The settings that cameras may share. One that is None is left to the next default."""

    misplaced: ClassVar = _OF_FRIGATE | {"source": "belongs to a camera; move it under one"}

    model: Text | None = Field(None, description="The served model")
    workflow: Flag | None = Field(None, description="Whether the model is a workflow")
    server: ServerSettings | None = Field(None, description="Where the frames go")
    alerts: _Alerts | None = Field(None, description="Which events are sent")
    snapshots: _Switch | None = Field(None, description="Whether events carry a picture")
    clips: ClipSettings | None = Field(None, description="The video to keep around each event")
    offline_after: Seconds | None = Field(None, description="How long it may give no answer")
    enabled: Flag | None = Field(None, description="Whether it is watched")


class Camera(Defaults):
    bare = "source"
    aliases: ClassVar = {"url": "source", "path": "source"}
    misplaced: ClassVar = _OF_FRIGATE

    source: Text | None = Field(None, description="An address, a webcam or a recording")


class CamerasFile(_WithReceivers, Defaults):
    """The whole file. Defaults may stand at its top too, beside the receivers."""

    aliases: ClassVar = {"webhooks": "webhook", "files": "file"}

    version: Any = Field(None, description="The version of the file's format")
    cameras: Annotated[dict[str, Camera], BeforeValidator(named)] | None = None
    defaults: Defaults | None = None
    storage: StorageSettings = Field(default_factory=StorageSettings.model_construct)
