"""What every node does: read its settings, never raise, and keep its transfer within the limit."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import cv2

from ..handlers import config
from ..handlers.pipeline.failures import failure_reply
from ..handlers.pipeline.messages import Reply, Request
from ..handlers.pipeline.replies import check_reply_size
from ..handlers.pipeline.slices import Slicer
from ..handlers.pipeline.upload import Upload, batch_of
from ..handlers.torchserve.server_settings import ServerSettings
from ..media import Frame
from ..media.reader import Budget, Sizing
from ..media.windows import as_asked, with_defaults
from ..wire import FrameBatch, InputError, Limits, Options, Result, codec
from ..wire.fields import check_settings
from .thinning import Thinning, content_of

_SMALLER_TRANSFER = (
    "this node's frames are too large to pass on, so choose fewer with fps or frames, "
    "or set resize on the node"
)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a node runs: its name on the server, its threads and its largest reply."""

    name: str
    threads: int
    reply_bytes: int


@dataclass(frozen=True, slots=True, eq=False)
class Crop(Frame):
    """A frame that was cut out of a box. `box` is the box's number in its frame's result."""

    box: int


def set_threads(count: int) -> None:
    """Limit the libraries that a loaded node uses. Only one that scales frames has loaded torch."""
    cv2.setNumThreads(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@functools.cache
def _server() -> ServerSettings:
    settings = ServerSettings.find()
    set_threads(settings.threads())
    return settings


class Node:
    """A TorchServe function node. `using` gives a copy with other settings."""

    CHECKS: ClassVar = config.checks_for("defaults", "limits")

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}

    def using(self, **settings: Any) -> Self:
        checked = check_settings(settings, self.CHECKS)
        if "defaults" in checked:
            checked["defaults"] = as_asked(checked["defaults"])
        other = object.__new__(type(self))
        vars(other).update(vars(self), settings=self.settings | checked)
        return other

    def __call__(self, data: list[dict[str, Any]] | None, context: Any) -> list[bytes] | None:
        # Here, because TorchServe imports torch, which a node on Ray may do without.
        from ..handlers.torchserve.adapter import keep_every_part, serve_rows

        keep_every_part()
        server = _server()
        if data is None:  # TorchServe calls once at load
            return None
        place = Place(context.model_name, server.threads(), server.reply_bytes)
        return serve_rows(data, context, lambda requests: [self.answer(r, place) for r in requests])

    def preload(self) -> None:
        """Import what is slow to import, so that the first request does not wait for it."""

    def answer(self, request: Request, place: Place) -> Reply:
        # An exception would lose its message and leak a thread in the JVM, so errors are data.
        try:
            reply = self.work(request, place)
            check_reply_size(len(reply.body), place.reply_bytes, _SMALLER_TRANSFER)
            return reply
        except Exception as error:
            return failure_reply(error, place.name, request)

    @property
    def limits(self) -> Limits:
        return self.settings.get("limits") or Limits(seconds=config.DEADLINE)

    def work(self, request: Request, place: Place) -> Reply:
        raise NotImplementedError


class Transfer:
    """The frames that come into a node, and the batch that leaves it."""

    def __init__(self, upload: Upload, defaults: Options, limits: Limits, place: Place) -> None:
        self._place = place
        budget = Budget(limits, place.threads, Slicer(limits.seconds, upload.gone))
        self.reader, self.options = upload.open(budget)
        whole = with_defaults(self.options, self.reader, defaults)
        self.tile = whole.tile
        self._positions = self.reader.choose(whole)
        self._thinning: Thinning | None = None
        if whole.auto_rate:  # a detector further on will choose among the frames that are passed
            self.options = replace(self.options, auto_rate=True)
            self._positions = sorted(set(self._positions))
            self._thinning = Thinning(self.reader, place.reply_bytes, whole.tile)
        else:
            limits.check_results(len(self._positions))
        self.results = list(batch_of(self.reader).results)
        self.summary = batch_of(self.reader).summary

    def frames(self, sizing: Sizing) -> Iterator[Frame]:
        failed: list[Result] = []
        crops = batch_of(self.reader).crops
        thinning = None if self.reader.is_sampled else self._thinning
        read = thinning.read if thinning else self.reader.read
        with closing(read(self._positions, sizing)) as items:
            for position, item in zip(self._positions, items, strict=True):
                if item is None:
                    continue
                if isinstance(item, Result):
                    failed.append(item)
                elif crops and crops[position] >= 0:
                    yield Crop(item.index, item.time, item.pixels, item.region, crops[position])
                else:
                    yield item
        if failed and len(failed) == len(self._positions) and failed[0].error:
            raise InputError.from_notice(failed[0].error)
        self.results += failed

    def gather(self, frames: Iterator[Frame], may_compress: bool = False) -> list[Frame]:
        """Stop as soon as the frames are too many to pass on, before the memory is spent.

        With `auto_rate` they are made to fit instead.
        """
        if self._thinning:
            return self._thinning.fit(frames, may_compress)
        gathered, size = [], 0
        for frame in frames:
            gathered.append(frame)
            size += frame.pixels.nbytes
            check_reply_size(size, self._place.reply_bytes, _SMALLER_TRANSFER)
        return gathered

    def reply(self, frames: Iterator[Frame], without: tuple[str, ...] = ()) -> Reply:
        if "auto_rate" in without:
            self._thinning = None
        gathered = self.gather(frames, may_compress=True)
        crops = [frame.box if isinstance(frame, Crop) else -1 for frame in gathered]
        batch = FrameBatch(
            frames=[content_of(frame) for frame in gathered],
            indices=[frame.index for frame in gathered],
            times=[frame.time for frame in gathered],
            regions=[frame.region for frame in gathered],
            crops=crops if max(crops, default=-1) >= 0 else None,
            source=self.reader.source,
            options=self.options.without(*without),
            warnings=self.reader.warnings,
            results=self.results,
            summary=self.summary,
        )
        return Reply(batch.to_bytes(), content_type=codec.CONTENT_TYPE)


def parents(request: Request) -> Mapping[str, Any]:
    """What each parent sent, by name, with JSON parsed. An error among them is raised."""
    sent = {}
    for part in sorted(request.parts, key=lambda part: part.name):
        upload = Upload.of(replace(request, parts=[replace(part, is_file=True)]), _ANY_SIZE)
        sent[part.name] = upload.files[0] if upload.files else b""
    return sent


# What a parent sent was made by a node, and has passed the limit on replies.
_ANY_SIZE = Limits(request_bytes=2**62, parsed_bytes=2**62)
