"""Images that name their maker in EXIF, by which a rerun knows its own from a photograph."""

from __future__ import annotations

import io
from pathlib import Path

from PIL import Image
from PIL.ExifTags import Base

from ...common.output_files import OutputFile
from ...wire.batch import Pixels

IMAGE_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}


def write_image(file: OutputFile, pixels: Pixels, maker: str, quality: int) -> None:
    exif, data, kind = Image.Exif(), io.BytesIO(), IMAGE_FORMATS[file.path.suffix.lower()]
    exif[Base.Software] = maker
    Image.fromarray(pixels).save(data, kind, quality=quality, exif=exif)
    file.write(data.getvalue())


def is_made_by(maker: str, path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return bool(image.getexif().get(Base.Software) == maker)
    except (OSError, Image.DecompressionBombError):
        return False
