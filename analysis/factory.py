"""From a request's options to the stages that answer them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..wire import Options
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
    options: Options,
    *,
    endless: bool = False,
    first_id: int = 1,
    describers: Sequence[Describer] = (),
    on_record: Callable[[Record], object] | None = None,
) -> list[Stage]:
    """New stages for one request or source, in the order in which they must run.

    Args:
        options: What is asked for. Those in `wire.options.STAGES` count.
        endless: The source is a camera, so the summary lists only the latest tracks and segments,
            and says how many it left out.
        first_id: The id of the first track.
        describers: Further stages that learn something of each object.
        on_record: Is given each object's record once that is final.
    """
    keep = KEPT if endless else None
    stages: list[Stage] = []
    if options.tracks:
        tracker = Tracker(keep=keep, first_id=first_id)
        own: list[Stage] = [Speeds(options.ground, tracker)] if options.ground else []
        if options.lines:
            own.append(Lines(options.lines, tracker, options.anchor))
        if options.zones:
            own.append(Zones(options.zones, tracker, options.anchor))
        stages.append(Objects(tracker, [*own, *describers], on_record))
    if options.segments:
        stages.append(Segments(keep=keep))
    return stages
