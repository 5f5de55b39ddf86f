"""Mapping PQ and HLG pictures to ordinary 8-bit RGB.

Light is measured against paper white, which is 203 nits (ITU-R BT.2408). Dark and middle tones
keep their level, and the brighter ones are squeezed into the rest of the range. swscale's own
mapping cuts off everything above paper white, so skies and lamps lose all their detail.
"""

from __future__ import annotations

import functools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...wire.batch import Pixels

PQ, HLG = 16, 18  # FFmpeg's numbers for these transfer functions

_PAPER_WHITE, _HLG_PEAK = 203, 1000  # nits
_KNEE = 0.6  # the share of paper white above which light is squeezed
_STEPS = 8192  # steps of the output table for each unit of the square root of light
_STRIP = 2**15  # pixels worked on at a time, which keeps them in the cache
_LUMA = np.array([[0.2627, 0.678, 0.0593]])
# From linear light in other primaries to BT.709, by FFmpeg's number for those primaries.
_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]
)
_FROM_OTHERS = {
    1: np.eye(3),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]]),
}


def to_sdr(signal: NDArray[Any], transfer: int, primaries: int) -> Pixels:
    """BT.709 pixels for `signal`, which is uint16 RGB [H, W, 3] with these FFmpeg colour tags."""
    pixels = np.empty(signal.shape, np.uint8)
    rows = max(1, _STRIP // signal.shape[1])
    for top in range(0, len(signal), rows):
        light: Any = _light_table(transfer).take(signal[top : top + rows])
        if transfer == HLG:  # it codes the scene's light, which a display shows with a gamma of 1.2
            light *= cv2.transform(light, _LUMA)[..., None] ** 0.2 * (_HLG_PEAK / _PAPER_WHITE)
        light = cv2.transform(light, _FROM_OTHERS.get(primaries, _FROM_BT2020))
        steps = np.sqrt(np.maximum(light, 0, out=light), out=light) * _STEPS
        _output_table().take(steps.astype(np.int32), mode="clip", out=pixels[top : top + rows])
    return pixels


@functools.cache
def _light_table(transfer: int) -> NDArray[np.float32]:
    """The linear light of each 16-bit value, by the formulas of ITU-R BT.2100."""
    value = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        bright = (np.exp((value - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(value <= 0.5, value**2 / 3, bright)
    else:
        root = value ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        light = ratio ** (1 / 0.1593017578125) * 10_000 / _PAPER_WHITE
    return light.astype(np.float32)


@functools.cache
def _output_table() -> NDArray[Any]:
    light = (np.arange(2**16) / _STEPS) ** 2
    above = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    shown = np.minimum(light, _KNEE) + (1 - _KNEE) * above / (1 + above)
    return np.asarray(np.rint(255 * shown ** (1 / 2.4)), np.uint8)
