"""Images that name their maker in EXIF, by which a rerun knows its own from a photograph."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from PIL.ExifTags import Base

from ...common.output_files import OutputFiles
from ...drawing.timeline import is_timeline
from ...wire import InputError
from ...wire.batch import Pixels

IMAGE_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}


class ImageFile:
    """One of a run's outputs. Make it first, so that a wrong path is found before the work is done.

    Args:
        path: A .png, .jpg or .webp file.
        role: What messages call it.
        maker: The mark of this kind of picture. No other image is written over.
        outputs: The run's other outputs and its sources.
        is_alike: Knows an image of this kind that lacks the mark.
    """

    def __init__(
        self,
        path: Path,
        role: str,
        maker: str,
        outputs: OutputFiles,
        is_alike: Callable[[Image.Image], bool] = lambda _: False,
    ) -> None:
        if path.suffix.lower() not in IMAGE_FORMATS:
            raise InputError("bad_option", f"{role} is {path}, but must end in .png, .jpg or .webp")
        self._maker, self._is_alike = maker, is_alike
        self._file = outputs.add(path, role, is_own=self._is_own)

    def write(self, pixels: Pixels) -> None:
        exif, data = Image.Exif(), io.BytesIO()
        exif[Base.Software] = self._maker
        kind = IMAGE_FORMATS[self._file.path.suffix.lower()]
        Image.fromarray(pixels).save(data, kind, quality=92, exif=exif)
        self._file.write(data.getvalue())

    def _is_own(self, path: Path) -> bool:
        try:
            with Image.open(path) as image:
                return image.getexif().get(Base.Software) == self._maker or self._is_alike(image)
        except (OSError, Image.DecompressionBombError):
            return False


def plot_file(path: Path, outputs: OutputFiles) -> ImageFile:
    """The file for `--plot`, which takes what `draw_timeline` gives."""
    return ImageFile(path, "the plot", "Plotted by Framelane", outputs, is_timeline)
