"""Saving the chart of a reply over time."""

from __future__ import annotations

import os
from pathlib import Path

import cv2
import numpy as np

from ...common.output_files import OutputFile, OutputFiles
from ...drawing.timeline import draw_timeline, is_timeline
from ...wire import InputError, Prediction
from .images import IMAGE_FORMATS


def plan_plot(path: str | os.PathLike[str], outputs: OutputFiles) -> OutputFile:
    """Add a plot to a run's outputs, so that a wrong path is found before the work is done."""
    if Path(path).suffix.lower() not in IMAGE_FORMATS:
        raise InputError("bad_option", f"the plot is {path}, but must end in .png, .jpg or .webp")
    return outputs.add(path, "the plot", is_own=_is_plot)


def plot_timeline(prediction: Prediction, path: str | os.PathLike[str] | OutputFile) -> None:
    """Chart the leading labels over time, with any segments, tracks, crossings and visits.

    Args:
        prediction: The answers to draw.
        path: A .png, .jpg or .webp file, or what `plan_plot` gave.
    """
    file = path if isinstance(path, OutputFile) else plan_plot(path, OutputFiles())
    pixels = cv2.cvtColor(draw_timeline(prediction), cv2.COLOR_RGB2BGR)
    file.write(cv2.imencode(file.path.suffix.lower(), pixels)[1].tobytes())


def _is_plot(path: Path) -> bool:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    return pixels is not None and is_timeline(np.asarray(pixels, np.uint8))
