"""Drawn footage of a fixed camera, in which a test says where the bright things are."""

import numpy as np


def scene(*boxes, size=(144, 256)):
    """A dim, textured background with a white patch at each of `boxes`."""
    frame = np.zeros((*size, 3), np.uint8)
    frame[:] = (40 + 20 * np.sin(np.arange(size[1]) / 9))[:, None]
    for x1, y1, x2, y2 in boxes:
        frame[y1:y2, x1:x2] = 255
    return frame


def room(count, visit):
    """Frames large enough for still ones to go undecoded. Those of `visit` show a small thing."""
    empty, visited = scene(size=(480, 640)), scene((301, 203, 325, 227), size=(480, 640))
    return [visited if number in visit else empty for number in range(count)]


def passing(count=150):
    """A square that waits above the middle, goes down across it, and waits again."""
    tops = np.interp(range(count), [0.3 * count, 0.7 * count], [8, 96]).astype(int)
    return [scene((100, top, 140, top + 40)) for top in tops]


def darting(count=240, starts=(37, 104, 171, 203)):
    """At 30 frames a second, small squares that each cross an empty picture in half a second."""
    lefts = [[18 * (n - start) for start in starts if 0 <= n - start < 13] for n in range(count)]
    return [scene(*((left, 60, left + 30, 90) for left in each)) for each in lefts]


def traffic(colours=(0, 2, 0, 1), each=20):
    """At 10 frames a second, one car after another drives down at 18 km/h on `ROAD`, and grows.

    `colours` has each one's channel. A fifth of the way down it is still grey, as in a shadow.
    """
    frames = []
    for channel in colours:
        for step in range(each):
            frames.append(scene())
            bottom, side = 30 + 10 * step, 24 + step
            car = frames[-1][max(bottom - side, 0) : bottom, 128 - side // 2 : 128 + side // 2]
            car[:] = 230 if step < 3 else 30
            car[..., channel] = 230
    return frames


# Twenty pixels of a scene are a metre.
ROAD = "0,0,0,0|1,0,12.8,0|1,1,12.8,7.2|0,1,0,7.2"
