"""From bytes to frames: videos, images and labelled datasets, decoded in memory."""

from .augment import Augment
from .datasets import ClipDataset, ClipStream
from .decoding import Clip, Probe, decode, iter_frames, probe
from .reader import Frame
from .torchvision_io import read_video

__all__ = [
    "Augment",
    "Clip",
    "ClipDataset",
    "ClipStream",
    "Frame",
    "Probe",
    "decode",
    "iter_frames",
    "probe",
    "read_video",
]
