"""Showing a picture that has transparent parts on white, as a page or a viewer does."""

from __future__ import annotations

from typing import cast

import cv2

from ...wire.batch import Pixels


def on_white(rgba: Pixels) -> Pixels:
    """The RGB pixels that `rgba`, which is uint8 [H, W, 4], gives on a white ground."""
    rgb, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
    if alpha.min() < 255:
        # Each colour's distance from white shrinks with its opacity.
        cv2.bitwise_not(rgb, dst=rgb)
        cv2.multiply(rgb, cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB), dst=rgb, scale=1 / 255)
        cv2.bitwise_not(rgb, dst=rgb)
    return cast(Pixels, rgb)
