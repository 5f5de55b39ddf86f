"""The nodes that give frames: decode, transform and crop_to_boxes."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import cv2
import numpy as np
from torch import Tensor

from ..handlers.config import FILL, FIT_CHECKS
from ..handlers.model.transform import (
    as_tensor,
    crop_sliver,
    is_shrunk,
    letterbox,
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
from ..wire import InputError, Notice, Options, Result, values
from ..wire.batch import Pixels
from ..wire.errors import ConfigError
from ..wire.options import STAGES
from ..wire.results import to_json
from .base import Crop, FrameNode, Node, Place, Transfer, parents

# These chose or followed the boxes. They would otherwise act on the crops' answers as well.
_FOR_THE_DETECTOR = ("threshold", "top_k", "classes", "tile", "adaptive", "auto_rate", *STAGES)


def _as_pixels(images: Tensor) -> Pixels:
    return np.ascontiguousarray(images[0].permute(1, 2, 0).numpy())


class DecodeNode(FrameNode):
    """Scales as a model with the same settings would, so that its answers do not change.

    With `letterbox` it scales frames to lie within `size`, and leaves the padding to the model.
    """

    CHECKS: ClassVar = (
        Node.CHECKS
        | {name: FIT_CHECKS[name] for name in ("resize", "max_side", "interpolation")}
        | {name: FIT_CHECKS[name] for name in ("size", "letterbox")}
        | {"antialias": values.flag, "reduced_jpeg": values.flag}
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

    def frames(self, transfer: Transfer) -> Iterator[Frame]:
        # Tiles are cut from the frame at its full size.
        return transfer.frames(Sizing()) if transfer.tile else self._scaled(transfer)

    def _scaled(self, transfer: Transfer) -> Iterator[Frame]:
        takes = self.takes
        for frame in transfer.frames(Sizing(needed=takes.least)):
            full = (frame.pixels.shape[0], frame.pixels.shape[1])
            if takes.fit.is_sliver(full):  # whoever crops it scales only that part
                yield frame
                continue
            size = takes.fit.scaled(full)
            self.limits.check_frame(*size)
            plain = scale_shrunk if is_shrunk(frame) else scale
            scaler = scale_for_letterbox if takes.fit.letterbox else plain
            scaled = scaler(
                as_tensor(frame.pixels)[None], size, takes.interpolation, takes.antialias
            )
            yield replace(frame, pixels=_as_pixels(scaled))


class TransformNode(DecodeNode):
    """Resizes, crops the centre to `size` or pads to it, flips, and then augments."""

    CHECKS: ClassVar = DecodeNode.CHECKS | {
        "fill": FIT_CHECKS["fill"],
        "flip": values.one_of("horizontal", "vertical"),
        "augment": Augment.from_dict,
    }
    _CUTS = True

    def frames(self, transfer: Transfer) -> Iterator[Frame]:
        frames = self._cut(self._scaled(transfer))
        augment: Augment | None = self.settings.get("augment")
        if augment and (augment.rotation or augment.shear):
            transfer.reader.warn("augmented", "frames are turned or sheared, so boxes are rough")
        return _augmented(frames, augment) if augment else frames

    def _cut(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        flip, takes = self.settings.get("flip"), self.takes
        fit, how = takes.fit, (takes.interpolation, takes.antialias)
        for frame in frames:
            size = (frame.pixels.shape[0], frame.pixels.shape[1])
            is_sliver = fit.is_sliver(size)  # and so not scaled yet
            top, left, height, width = fit.window(fit.scaled(size) if is_sliver else size)
            if min(top, left) < 0 and not fit.letterbox:
                message = f"size is {fit.size}, but the resized frame is only {size}"
                raise InputError("bad_option", f"{message}; raise resize on the node")
            if fit.letterbox:
                fill = self.settings.get("fill", FILL)
                pixels = _as_pixels(letterbox(as_tensor(frame.pixels)[None], fit, fill, *how))
            elif is_sliver:
                pixels = _as_pixels(
                    crop_sliver(as_tensor(frame.pixels)[None], fit, (top, left), *how)
                )
            else:
                pixels = frame.pixels[top : top + height, left : left + width]
            x1, y1, x2, y2 = fit.region(size, frame.region)
            if flip == "horizontal":
                pixels, x1, x2 = pixels[:, ::-1], x2, x1
            elif flip == "vertical":
                pixels, y1, y2 = pixels[::-1], y2, y1
            yield replace(frame, pixels=pixels, region=(x1, y1, x2, y2))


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


class CropToBoxes(FrameNode):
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
