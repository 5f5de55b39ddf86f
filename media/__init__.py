"""From bytes to frames: videos and images, decoded in memory."""

from .decoding import Clip, Probe, decode, iter_frames, probe
from .reader import Frame
from .tensors import read_video

__all__ = ["Clip", "Frame", "Probe", "decode", "iter_frames", "probe", "read_video"]
