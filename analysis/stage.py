"""The seam for work that spans frames: a stage sees one source's results in order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..wire.errors import Notice
from ..wire.results import Event, Result


class Stage:
    """A step that sees every result of one source, in frame order, and may add to each.

    The server makes new stages for each request, and the client for each source, so a stage keeps
    its state on `self`. Override only the methods that you need: the others do nothing.
    """

    def start(self, size: tuple[int, int]) -> None:
        """Take the frame's size.

        This is called before the first result. It is called again after `finish` when a camera
        reconnects, and with no `finish` when only the size changes.

        Args:
            size: The upright frame's height and width, in pixels.
        """

    def update(self, result: Result) -> Result:
        """Take the next result, and return it or a changed copy from `dataclasses.replace`.

        Args:
            result: The answer for a frame or clip. It has only an `error` if the frame failed. Its
                `time` is None for images that carry none, and its `index` then stands in.
        """
        return result

    def finish(self) -> list[Event]:
        """Close whatever is open, and return the events that this causes.

        This is called at the end of the source, and before a camera reconnects. More results may
        follow, so counts and ids run on afterwards.
        """
        return []

    def late_events(self) -> list[Event]:
        """The events that waited for something, such as a model's answer, and need wait no longer.

        A stream asks for these after `finish`, when there is no result for them to come with.
        """
        return []

    def summary(self) -> dict[str, Any]:
        """This stage's keys of the reply's `summary`, so far. It may be called at any time."""
        return {}

    def warnings(self) -> list[Notice]:
        """What it has found so far that casts doubt on its summary."""
        return []


class Chain(Stage):
    """Several stages run as one. Each gets the result that the one before it returned.

    Args:
        stages: The stages, in the order in which they run.
    """

    def __init__(self, stages: Iterable[Stage]) -> None:
        self.stages = list(stages)

    def start(self, size: tuple[int, int]) -> None:
        for stage in self.stages:
            stage.start(size)

    def update(self, result: Result) -> Result:
        for stage in self.stages:
            result = stage.update(result)
        return result

    def finish(self) -> list[Event]:
        return [event for stage in self.stages for event in stage.finish()]

    def late_events(self) -> list[Event]:
        return [event for stage in self.stages for event in type(stage).late_events(stage)]

    def summary(self) -> dict[str, Any]:
        return {key: value for stage in self.stages for key, value in stage.summary().items()}

    def warnings(self) -> list[Notice]:
        # Through the class, since a stage may keep something of its own as `self.warnings`.
        return [warning for stage in self.stages for warning in type(stage).warnings(stage)]


def moment(result: Result) -> float:
    """When a result's frame was shown, in seconds. An image with no time uses its index."""
    return float(result.index) if result.time is None else result.time
