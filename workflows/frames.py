"""The nodes that give frames: decode, transform and crop_to_boxes."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import cv2
import numpy as np

from ..handlers.config import FIT_CHECKS
from ..handlers.earlier import join
from ..handlers.request import Reply, Request, Upload
from ..handlers.transform import as_tensor, is_shrunk, scale, scale_shrunk
from ..media import Frame
from ..media.augment import Augment
from ..media.fit import Fit, map_box
from ..media.reader import Sizing
from ..media.turn import Size
from ..wire import InputError, Limits, Notice, Options, Result, values
from ..wire.results import Rectangle, to_json
from .base import FrameNode, Hop, Node, Place, parents


def _scaled(frame: Frame, size: Size, interpolation: str, limits: Limits) -> Frame:
    limits.check_frame(*size)
    scaler = scale_shrunk if is_shrunk(frame) else scale
    image = scaler(as_tensor(frame.pixels)[None], size, interpolation)[0]
    return replace(frame, pixels=np.ascontiguousarray(image.permute(1, 2, 0).numpy()))


class Decode(FrameNode):
    """Scales as a model with the same settings would, so that its answers do not change."""

    CHECKS: ClassVar = (
        Node.CHECKS
        | {name: FIT_CHECKS[name] for name in ("resize", "max_side", "interpolation")}
        | {"reduced_jpeg": values.flag}
    )

    @property
    def fit(self) -> Fit:
        return Fit.from_dict(self.settings)

    @property
    def interpolation(self) -> str:
        return str(self.settings.get("interpolation", "bicubic"))

    def frames(self, hop: Hop) -> Iterator[Frame]:
        needed = self.fit.scaled if self.settings.get("reduced_jpeg", True) else None
        for frame in hop.frames(Sizing(needed=needed)):
            height, width, _ = frame.pixels.shape
            yield _scaled(frame, self.fit.scaled((height, width)), self.interpolation, self.limits)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {
            "input": self.fit.to_dict() | {"interpolation": self.interpolation}
        }


class Transform(Decode):
    """Resizes, crops the centre to `size`, flips, and then augments."""

    CHECKS: ClassVar = Decode.CHECKS | {
        "size": FIT_CHECKS["size"],
        "flip": values.one_of("horizontal", "vertical"),
        "augment": Augment.from_dict,
    }

    def frames(self, hop: Hop) -> Iterator[Frame]:
        frames = self._cut(super().frames(hop))
        augment: Augment | None = self.settings.get("augment")
        if augment and (augment.rotation or augment.shear):
            hop.reader.warn("augmented", "frames are turned or sheared, so boxes are rough")
        return _augmented(frames, augment) if augment else frames

    def _cut(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        flip = self.settings.get("flip")
        for frame in frames:
            size = (frame.pixels.shape[0], frame.pixels.shape[1])
            top, left, height, width = self.fit.window(size)
            if min(top, left) < 0:
                message = f"size is {self.fit.size}, but the resized frame is only {size}"
                raise InputError("bad_option", f"{message}; raise resize on the node")
            pixels = frame.pixels[top : top + height, left : left + width]
            x1, y1, x2, y2 = self.fit.region(size, frame.region)
            if flip == "horizontal":
                pixels, x1, x2 = pixels[:, ::-1], x2, x1
            elif flip == "vertical":
                pixels, y1, y2 = pixels[::-1], y2, y1
            yield Frame(frame.index, frame.time, pixels, (x1, y1, x2, y2))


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
        yield Frame(frame.index, frame.time, draw.frame(pixels), region)


class CropToBoxes(FrameNode):
    """Takes frames from one parent and boxes from another, and gives one frame for each box."""

    def work(self, request: Request, place: Place) -> Reply:
        sent = parents(request).values()
        documents = [each for each in sent if isinstance(each, Mapping)]
        batches = [each for each in sent if not isinstance(each, Mapping)]
        if documents and all("input" in document for document in documents):
            return Reply(to_json(max(documents, key=len)))  # they answer `describe`
        if len(batches) != 1 or not documents:
            raise ValueError("crop_to_boxes needs two parents: a node with frames, and a detector")
        hop = Hop(Upload(Options(), batches), self, place)
        found = join(document["results"] for document in documents)
        hop.results = [Result.from_dict(fields) for fields in found]
        for document in documents:
            for warning in map(Notice.from_dict, document["warnings"]):
                hop.reader.warn(warning.code, warning.message)
        boxes = {result.index: result.boxes or [] for result in hop.results}
        crops = (
            _crop(frame, box.box)
            for frame in hop.frames(Sizing())
            for box in boxes.pop(frame.index, [])
        )
        # These two chose the boxes. They would otherwise cut the crops' labels as well.
        return hop.reply(crops, without=("threshold", "top_k"))


def _crop(frame: Frame, box: Rectangle) -> Frame:
    """The box's pixels, at least one. Its region is the box, which is how its answer finds it."""
    cuts = []
    for axis, length in ((1, frame.pixels.shape[0]), (0, frame.pixels.shape[1])):
        near, far = frame.region[axis], frame.region[axis + 2]
        low, high = sorted((box[at] - near) / (far - near) * length for at in (axis, axis + 2))
        first = min(max(math.floor(low), 0), length - 1)
        cuts.append(slice(first, max(math.ceil(high), first + 1)))
    return Frame(frame.index, frame.time, frame.pixels[tuple(cuts)], box)


decode = Decode()
transform = Transform()
crop_to_boxes = CropToBoxes()
