"""From a request's options to the stages that answer them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..wire.ground import Ground
from ..wire.shapes import Shapes
from .history import KEPT
from .lines import Lines
from .objects import Describer, Objects
from .segments import Segments
from .speeds import Speeds
from .stage import Stage
from .tracking.track import Record
from .tracking.tracker import Tracker
from .zones import Zones


def stages_for(
    *,
    track: bool = False,
    lines: Shapes | None = None,
    zones: Shapes | None = None,
    anchor: str | None = None,
    ground: Ground | None = None,
    segments: bool = False,
    endless: bool = False,
    first_id: int = 1,
    describers: Sequence[Describer] = (),
    on_record: Callable[[Record], object] | None = None,
) -> list[Stage]:
    """New stages for one request or source, in the order in which they must run.

    Args:
        track: Give boxes ids. Lines, zones and `ground` imply this.
        lines: The lines to count tracks across, as `wire.shapes.lines` returns them.
        zones: The polygons to time tracks in, as `wire.shapes.zones` returns them.
        anchor: The point of a box that lines and zones go by.
        ground: The points that give speeds, as `wire.ground.points` returns them.
        segments: List the stretches in which one top label holds.
        endless: The source is a camera, so the summary lists only the latest tracks and segments,
            and says how many it left out.
        first_id: The id of the first track.
        describers: Further stages that learn something of each object.
        on_record: Is given each object's record once that is final.
    """
    keep = KEPT if endless else None
    stages: list[Stage] = []
    if track or lines or zones or ground:
        tracker = Tracker(keep=keep, first_id=first_id)
        own: list[Stage] = [Speeds(ground, tracker)] if ground else []
        if lines:
            own.append(Lines(lines, tracker, anchor))
        if zones:
            own.append(Zones(zones, tracker, anchor))
        stages.append(Objects(tracker, [*own, *describers], on_record))
    if segments:
        stages.append(Segments(keep=keep))
    return stages
