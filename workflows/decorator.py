"""Making a node of a user's function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..handlers import identity
from ..handlers.pipeline.messages import Reply
from ..media import Frame
from ..wire.batch import Pixels
from .base import Crop, Transfer
from .frames import DecodeNode

Function = Callable[[list[Frame]], Iterable[Frame | Pixels] | bytes]


class FunctionNode(DecodeNode):
    function: Function

    def digest(self) -> str:
        """It covers the code of the file that holds the function."""
        module = inspect.getmodule(self.function)
        return identity.joined(super().digest(), inspect.getsource(module) if module else "")

    def reply(self, transfer: Transfer) -> Reply:
        frames = transfer.gather(self.frames(transfer))
        made = self.function(frames)
        if isinstance(made, bytes):
            return Reply(made, content_type="application/octet-stream")
        return transfer.reply(_as_frames(list(made), frames))


def node(function: Function) -> FunctionNode:
    """Make a workflow node of your own function. It may stand first, or after another node.

    Args:
        function: It gets the chosen frames as a list of Frame. It returns frames, or one array for
            each frame, or bytes for a stock TorchServe model. What it raises reaches the caller.
    """
    made = FunctionNode()
    made.function = function
    return made


def _as_frames(made: list[Frame | Pixels], given: list[Frame]) -> Iterator[Frame]:
    for place, item in enumerate(made):
        before = given[place] if len(made) == len(given) else None
        if type(item) is Frame and isinstance(before, Crop) and before.index == item.index:
            yield Crop(item.index, item.time, item.pixels, item.region, before.box)
        elif isinstance(item, Frame):
            yield item
        elif before:
            yield replace(before, pixels=item)
        else:
            raise ValueError(
                f"the function gave {len(made)} arrays for {len(given)} frames, so their times are "
                "unknown; return Frame objects to drop or add frames"
            )
