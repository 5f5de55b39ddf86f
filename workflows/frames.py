"""The nodes that give frames: decode, transform and crop_to_boxes."""

from __future__ import annotations

import importlib
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from ..handlers import identity
from ..handlers.config import FILL, checks_for, model_defaults
from ..handlers.pipeline.messages import Reply, Request
from ..handlers.pipeline.upload import Upload
from ..handlers.pipeline.workflow_results import join, join_facts, join_summaries
from ..media import Frame
from ..media.augment import Augment
from ..media.geometry import Fit, cut_out, map_box
from ..media.model_input import ModelInput
from ..media.reader import Sizing
from ..media.windows import STOCK_RATE
from ..wire import Notice, Options, Result, values
from ..wire.description import sent_limits
from ..wire.errors import ConfigError
from ..wire.options import STAGES, query_pairs
from ..wire.results import to_json
from .base import Crop, Node, Place, Transfer, parents

# These chose or followed the boxes. They would otherwise act on the crops' answers as well.
_FOR_THE_DETECTOR = ("threshold", "top_k", "classes", "tile", "adaptive", "auto_rate", *STAGES)


class DecodeNode(Node):
    """Takes an upload or a frame batch, and passes on the chosen frames as a frame batch.

    It scales as a model with the same settings would, so that its answers do not change. With
    `letterbox` it scales frames to lie within `size`, and leaves the padding to the model.
    """

    CHECKS: ClassVar = Node.CHECKS | checks_for(
        "resize", "max_side", "interpolation", "size", "letterbox", "antialias", "reduced_jpeg"
    )
    _CUTS: ClassVar[bool] = False  # whether its frames come out at exactly `size`

    def using(self, **settings: Any) -> Self:
        node = super().using(**settings)
        given, pads = node.settings, node.takes.fit.letterbox
        if pads and "size" not in given:
            raise ConfigError("letterbox needs the size to fit frames into, such as `size: 640`")
        if "size" in given and "letterbox" not in given and not self._CUTS:
            raise ConfigError("a decode node takes size only with letterbox; use resize")
        if self._CUTS and pads and "resize" in given:
            raise ConfigError("letterbox scales the whole frame to fit size; leave resize out")
        return node

    @property
    def takes(self) -> ModelInput:
        settings = dict(self.settings)
        # `pack` gives a node its model's letterbox, and a `resize` from the spec replaces that.
        if settings.get("letterbox") == "none" or ("resize" in settings and not self._CUTS):
            settings.pop("letterbox", None)
        if "letterbox" not in settings and not self._CUTS:
            settings.pop("size", None)
        if "letterbox" in settings:  # as in a model's config
            settings.setdefault("reduced_jpeg", settings.get("antialias", True))
        return ModelInput.from_dict(settings)

    def preload(self) -> None:
        if self.takes.fit != Fit():
            importlib.import_module(".scaling", __package__)

    def work(self, request: Request, place: Place) -> Reply:
        upload, defaults = Upload.of(request, self.limits), self._defaults_for(request)
        if not upload.options.describe:
            return self.reply(Transfer(upload, defaults, self.limits, place))
        facts = {
            "input": self.takes.to_dict(),
            "defaults": defaults.given(),
            "limits": sent_limits(self.limits),
            "identity": self.digest(),
        }
        return Reply(to_json(join_facts(upload.earlier_facts, facts)))

    def digest(self) -> str:
        """Its part of the workflow's identity."""
        return identity.joined(type(self).__name__, repr(sorted(self.settings.items())))

    def reply(self, transfer: Transfer) -> Reply:
        return transfer.reply(self.frames(transfer))

    def frames(self, transfer: Transfer) -> Iterator[Frame]:
        if transfer.tile:  # tiles are cut from the frame at its full size
            return transfer.frames(Sizing())
        takes = self.takes
        return (self._scaled(each, takes) for each in transfer.frames(Sizing(needed=takes.least)))

    def _defaults_for(self, request: Request) -> Options:
        """The node's own defaults, with what they leave open taken from the workflow's models."""
        told = request.headers.get(model_defaults.HEADER) or os.environ.get(model_defaults.VARIABLE)
        theirs = Options.parse(query_pairs(told)) if told else Options(fps=STOCK_RATE)
        own: Options | None = self.settings.get("defaults")
        return own.over(theirs) if own else theirs

    def _scaled(self, frame: Frame, takes: ModelInput) -> Frame:
        full = (frame.pixels.shape[0], frame.pixels.shape[1])
        # Whoever crops a sliver scales only that part.
        if takes.fit == Fit() or takes.fit.is_sliver(full):
            # A user's function may draw on the pixels.
            return replace(frame, pixels=np.require(frame.pixels, requirements=["C", "W"]))
        from .scaling import scaled

        return replace(frame, pixels=scaled(frame, takes, self.limits))


class TransformNode(DecodeNode):
    """Resizes, crops the centre to `size` or pads to it, flips, and then augments."""

    CHECKS: ClassVar = {
        **DecodeNode.CHECKS,
        **checks_for("fill"),
        "flip": values.one_of("horizontal", "vertical"),
        "augment": Augment.from_dict,
    }
    _CUTS = True

    def frames(self, transfer: Transfer) -> Iterator[Frame]:
        takes = self.takes
        frames = (self._cut(each, takes) for each in transfer.frames(Sizing(needed=takes.least)))
        augment: Augment | None = self.settings.get("augment")
        if augment and (augment.rotation or augment.shear):
            transfer.reader.warn("augmented", "frames are turned or sheared, so boxes are rough")
        return _augmented(frames, augment) if augment else frames

    def _cut(self, frame: Frame, takes: ModelInput) -> Frame:
        full = (frame.pixels.shape[0], frame.pixels.shape[1])
        pixels, flip = frame.pixels, self.settings.get("flip")
        if takes.fit != Fit():
            from .scaling import fitted

            pixels = fitted(frame, takes, self.settings.get("fill", FILL), self.limits)
        x1, y1, x2, y2 = takes.fit.region(full, frame.region)
        if flip == "horizontal":
            pixels, x1, x2 = pixels[:, ::-1], x2, x1
        elif flip == "vertical":
            pixels, y1, y2 = pixels[::-1], y2, y1
        return replace(frame, pixels=pixels, region=(x1, y1, x2, y2))


def _augmented(frames: Iterator[Frame], augment: Augment) -> Iterator[Frame]:
    """One draw for the whole request, keyed by its first frame so that it can be repeated."""
    key = None
    for frame in frames:
        pixels = np.ascontiguousarray(frame.pixels)
        key = zlib.crc32(pixels.data) if key is None else key
        draw = augment.draw((pixels.shape[0], pixels.shape[1]), key)
        corners = np.array([[0, 0, 1], [*draw.size[::-1], 1]])
        x1, y1, x2, y2 = (corners @ cv2.invertAffineTransform(draw.matrix).T).ravel().tolist()
        region = map_box((x1, y1, x2, y2), draw.source, frame.region)
        yield replace(frame, pixels=draw.frame(pixels), region=region)


class CropToBoxes(Node):
    """Takes frames from one parent and boxes from another, and gives one frame for each box."""

    def work(self, request: Request, place: Place) -> Reply:
        sent = parents(request).values()
        documents = [each for each in sent if isinstance(each, Mapping)]
        batches = [each for each in sent if not isinstance(each, Mapping)]
        if documents and all("input" in document for document in documents):
            # They answer `describe`, and the detector's answer is the longer.
            return Reply(to_json(join_facts(*sorted(documents, key=len, reverse=True))))
        if len(batches) != 1 or not documents:
            raise ValueError("crop_to_boxes needs two parents: a node with frames, and a detector")
        transfer = Transfer(Upload(Options(), batches), Options(), self.limits, place)
        found = join(document["results"] for document in documents)
        transfer.results = [Result.from_dict(fields) for fields in found]
        transfer.summary = join_summaries(documents)
        for document in documents:
            for warning in map(Notice.from_dict, document["warnings"]):
                transfer.reader.warn(warning.code, warning.message)
        boxes = {result.index: result.boxes or [] for result in transfer.results}
        crops = (
            Crop(frame.index, frame.time, cut_out(frame.pixels, box.box, frame.region), box.box, n)
            for frame in transfer.frames(Sizing())
            for n, box in enumerate(boxes.pop(frame.index, []))
        )
        return transfer.reply(crops, without=_FOR_THE_DETECTOR)


decode = DecodeNode()
transform = TransformNode()
crop_to_boxes = CropToBoxes()
