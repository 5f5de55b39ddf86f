"""What travels between client, server and workflow nodes: options, errors, results, batches."""

from .batch import FrameBatch
from .codec import dumps, loads
from .errors import InputError, Notice
from .limits import Limits
from .options import Options
from .results import Box, Label, Prediction, Result, Source

__all__ = [
    "Box",
    "FrameBatch",
    "InputError",
    "Label",
    "Limits",
    "Notice",
    "Options",
    "Prediction",
    "Result",
    "Source",
    "dumps",
    "loads",
]
