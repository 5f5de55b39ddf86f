"""The pixels of a PIL image, as they would be if its file were sent."""

from __future__ import annotations

import numpy as np
from PIL import Image

from ...wire import InputError
from ...wire.batch import Pixels
from ..orientation import Orientation
from .photos import to_rgb

# The modes that Pillow converts to RGB only by way of another.
_BY_WAY_OF = {"La": "LA", "RGBa": "RGBA"}


def pixels_of(image: Image.Image) -> Pixels:
    """A copy as uint8 RGB: upright by its EXIF orientation, and on white where it is clear."""
    try:
        image.load()
    except (OSError, ValueError) as error:
        message = f"the PIL image cannot be read ({error})"
        raise InputError("damaged", f"{message}; give a whole image whose file is open") from None
    if not (image.width and image.height):
        raise InputError("unsupported", "the PIL image has no pixels; check the box of its crop")
    turn = Orientation.from_exif(bytes(image.info.get("exif") or b""))
    if image.mode in ("I", "F"):
        image = _with_known_white(image)
    elif image.mode in _BY_WAY_OF:
        image = image.convert(_BY_WAY_OF[image.mode])
    return turn.apply(to_rgb(image))


def _with_known_white(image: Image.Image) -> Image.Image:
    """These modes do not say which value is white, so it is the least usual one that fits."""
    values = np.asarray(image)
    for white in (1, 255, 65535) if image.mode == "F" else (255, 65535):
        if values.min() >= 0 and values.max() <= white:
            return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    message = f"the PIL image has values from {values.min()} to {values.max()}"
    raise InputError("unsupported", f"{message}; scale them to lie from 0 to 255")
