"""Nodes for TorchServe workflows. Each is a function node: `name(data, context)`."""

from .decorator import node
from .frames import crop_to_boxes, decode, transform
from .merging import merge

__all__ = ["crop_to_boxes", "decode", "merge", "node", "transform"]
