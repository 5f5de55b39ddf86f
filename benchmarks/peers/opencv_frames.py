"""Evenly spaced frames, as people take them with OpenCV."""

import cv2
import numpy as np


def even_frames(path, count):
    capture = cv2.VideoCapture(str(path))
    total = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    wanted = set(np.linspace(0, total - 1, count).round().astype(int).tolist())
    frames = [capture.retrieve()[1] for index in range(total) if capture.grab() and index in wanted]
    capture.release()
    return frames
