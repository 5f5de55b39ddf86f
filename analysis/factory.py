"""From a request's options to the stages that answer them."""

from __future__ import annotations

from ..wire.shapes import Shapes
from .history import KEPT
from .lines import Lines
from .segments import Segments
from .stage import Stage
from .tracking.tracker import Tracker
from .zones import Zones


def stages_for(
    *,
    track: bool = False,
    lines: Shapes | None = None,
    zones: Shapes | None = None,
    anchor: str | None = None,
    segments: bool = False,
    endless: bool = False,
) -> list[Stage]:
    """New stages for one request or source, in the order in which they must run.

    Args:
        track: Give boxes ids. Lines and zones imply this.
        lines: The lines to count tracks across, as `wire.shapes.lines` returns them.
        zones: The polygons to time tracks in, as `wire.shapes.zones` returns them.
        anchor: The point of a box that lines and zones go by.
        segments: List the stretches in which one top label holds.
        endless: The source is a camera, so the summary lists only the latest tracks and segments,
            and says how many it left out.
    """
    keep = KEPT if endless else None
    stages: list[Stage] = []
    if track or lines or zones:
        tracker = Tracker(keep=keep)
        stages.append(tracker)
        if lines:
            stages.append(Lines(lines, tracker, anchor))
        if zones:
            stages.append(Zones(zones, tracker, anchor))
    if segments:
        stages.append(Segments(keep=keep))
    return stages
