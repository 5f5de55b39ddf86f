"""Frames whose right answers are plain to see."""

import cv2
import numpy as np
from skimage import data

NAMES = ["red", "green", "blue"]


def plain(channel, level=200, size=(48, 64)):
    frame = np.full((*size, 3), 20, np.uint8)
    frame[..., channel % 3] = level
    return frame


def spot(box, channel=0, size=(240, 320)):
    frame = np.zeros((*size, 3), np.uint8)
    x1, y1, x2, y2 = box
    frame[y1:y2, x1:x2, channel] = 255
    return frame


def photos(size=(300, 448)):
    """A cat, a cup of coffee and a rocket."""
    loaded = (data.chelsea(), data.coffee(), data.rocket())
    return [cv2.resize(photo, size[::-1], interpolation=cv2.INTER_AREA) for photo in loaded]


def encode(frame, suffix=".jpg"):
    return cv2.imencode(suffix, frame[:, :, ::-1])[1].tobytes()


def tops(reply):
    return [result["labels"][0]["label"] for result in reply["results"]]
