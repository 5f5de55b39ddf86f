"""TIFF, AVIF and HEIC pictures, which Pillow and pillow-heif read.

Those libraries are imported at the first such picture, since most programs never meet one.
"""

from __future__ import annotations

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...wire import InputError, Limits
from ...wire.batch import Pixels
from ..body import Body, Buffer
from ..geometry import Size
from ..orientation import Orientation
from .alpha import on_white

KINDS = ("tiff", "avif", "heic")

_MOST_PAGES = 20_000  # Pillow's time to list pages grows with the square of their number
_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101


class Photo:
    """An opened file, which may hold several pages. Threads may share it.

    `pages` holds the numbers of the pictures that count, so not those of previews. `size` is the
    upright size of the first. Opening decodes no pixels.
    """

    def __init__(self, kind: str, data: Buffer) -> None:
        self._kind, self._lock = kind, threading.Lock()
        with self._faults():
            self._image = _open(kind, Body(data))
            self.pages = self._list_pages(data)
            self.size = self._turn_to(self.pages[0])[0]

    def read(self, page: int, limits: Limits | None = None) -> Pixels:
        """The upright RGB pixels of one of `pages`, which must be within `limits` if given."""
        with self._lock, self._faults():
            size, turn = self._turn_to(page)
            if limits:
                limits.check_frame(*size)
            return turn.apply(to_rgb(self._image))

    def _list_pages(self, data: Buffer) -> list[int]:
        image = self._image
        if self._kind != "tiff":
            first = image.tell()  # a HEIC names its main picture
            return sorted(range(getattr(image, "n_frames", 1)), key=lambda page: page != first)
        pages = []
        for page in range(_MOST_PAGES + 1):
            try:
                image.seek(page)
            except EOFError:
                break
            if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
                pages.append(page)
        else:
            message = f"the TIFF has more than the limit of {_MOST_PAGES} pages; send it in parts"
            raise InputError("too_large", message)
        # A camera's raw file is a TIFF too, but only its small preview could be read.
        if not pages or bytes(data[8:11]) == b"CR\x02":
            raise InputError(
                "unsupported", "this is a camera's raw file; export it as JPEG or TIFF"
            )
        return pages

    def _turn_to(self, page: int) -> tuple[Size, Orientation]:
        """Go to a page. Gives its upright size, and the turn that its library leaves to us."""
        self._image.seek(page)
        exif = self._image.info.get("exif") if self._kind == "avif" else None
        turn = Orientation.from_exif(exif or b"")
        return turn.size((self._image.height, self._image.width)), turn

    @contextmanager
    def _faults(self) -> Iterator[None]:
        name = self._kind.upper()
        try:
            yield
        except InputError:
            raise
        except ImportError as error:
            message = f"{name} needs a package that is missing ({error}); install pillow-heif"
            raise InputError("unsupported", message) from None
        except Exception as error:  # Pillow's readers raise a dozen types for a corrupt file
            if type(error).__name__ == "DecompressionBombError":
                Limits().refuse_frame(f"the {name}")
            cause = " ".join(str(error).split())[:100]
            message = f"the {name} does not decode ({cause}); send the whole file again, or a PNG"
            raise InputError("damaged", message) from None


def _open(kind: str, body: Body) -> Any:
    # Each reader is named, so that no other of Pillow's many readers ever sees an upload.
    file: Any = body.cursor()
    if kind == "heic":
        from pillow_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(file.read()))
    from PIL import AvifImagePlugin, PngImagePlugin, TiffImagePlugin

    if kind == "avif":
        return AvifImagePlugin.AvifImageFile(file)
    if kind == "png":
        return PngImagePlugin.PngImageFile(file)
    return TiffImagePlugin.TiffImageFile(io.BytesIO(file.read()))


def to_rgb(image: Any) -> Pixels:
    if image.mode not in ("I", "F") and not image.mode.startswith("I;16"):
        if image.has_transparency_data:
            return on_white(np.array(image.convert("RGBA")))
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    # Pillow would clip deep grey at 255, which turns most of it white.
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        bits = getattr(image, "tag_v2", {}).get(258, (16,))[0]
        grey = (values >> bits - 8).astype(np.uint8)
        grey[values == image.info.get("transparency", -1)] = 255
    elif image.mode == "F" and values.min() >= 0 and values.max() <= 1:
        grey = np.rint(values * 255).astype(np.uint8)
    else:
        raise InputError(
            "unsupported",
            "the TIFF holds signed, 32-bit or float values that do not say which is white; "
            "save it with 8 or 16 unsigned bits, or as floats from 0 to 1",
        )
    return np.repeat(grey[..., None], 3, axis=2)
