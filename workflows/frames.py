"""The nodes that give frames: decode, transform and crop_to_boxes."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import cv2
import numpy as np
from torch import Tensor

from ..handlers import identity
from ..handlers.config import FILL, checks_for, model_defaults
from ..handlers.model.transform import (
    as_tensor,
    fit_frames,
    is_shrunk,
    scale,
    scale_for_letterbox,
    scale_shrunk,
)
from ..handlers.pipeline.description import join_facts
from ..handlers.pipeline.messages import Reply, Request
from ..handlers.pipeline.upload import Upload
from ..handlers.pipeline.workflow_results import join, join_summaries
from ..media import Frame
from ..media.augment import Augment
from ..media.geometry import cut_out, map_box
from ..media.model_input import ModelInput
from ..media.reader import Sizing
from ..media.windows import STOCK_RATE
from ..wire import InputError, Notice, Options, Result, values
from ..wire.batch import Pixels
from ..wire.description import sent_limits
from ..wire.errors import ConfigError
from ..wire.options import STAGES, query_pairs
from ..wire.results import to_json
from .base import Crop, Node, Place, Transfer, parents

# These chose or followed the boxes. They would otherwise act on the crops' answers as well.
_FOR_THE_DETECTOR = ("threshold", "top_k", "classes", "tile", "adaptive", "auto_rate", *STAGES)


def _as_pixels(images: Tensor) -> Pixels:
    return np.ascontiguousarray(images[0].permute(1, 2, 0).numpy())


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
        if takes.fit.is_sliver(full):  # whoever crops it scales only that part
            return frame
        size = takes.fit.scaled(full)
        self.limits.check_frame(*size)
        plain = scale_shrunk if is_shrunk(frame) else scale
        scaler = scale_for_letterbox if takes.fit.letterbox else plain
        scaled = scaler(as_tensor(frame.pixels)[None], size, takes.interpolation, takes.antialias)
        return replace(frame, pixels=_as_pixels(scaled))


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
        fit, full = takes.fit, (frame.pixels.shape[0], frame.pixels.shape[1])
        if min(fit.window(fit.scaled(full))) < 0 and not fit.letterbox:
            message = f"size is {fit.size}, but the resized frame is only {fit.scaled(full)}"
            raise InputError("bad_option", f"{message}; raise resize on the node")
        images, fill = as_tensor(frame.pixels)[None], self.settings.get("fill", FILL)
        [fitted] = fit_frames(images, takes, fill, self.limits, shrunk=is_shrunk(frame))
        pixels, flip = _as_pixels(fitted), self.settings.get("flip")
        x1, y1, x2, y2 = fit.region(full, frame.region)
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
