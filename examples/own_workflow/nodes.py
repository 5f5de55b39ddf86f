import cv2

from framelane.media import Frame
from framelane.workflows import node


@node
def pre_processing(frames: list[Frame]) -> bytes:
    """The brightest of the chosen frames, as the one image that a stock model takes."""
    best = max(frames, key=lambda frame: frame.pixels.mean())
    return cv2.imencode(".png", best.pixels[:, :, ::-1])[1].tobytes()
