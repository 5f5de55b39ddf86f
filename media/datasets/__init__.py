"""Labelled clips from folders, list files and WebDataset shards."""

from .loading import ClipDataset, ClipStream

__all__ = ["ClipDataset", "ClipStream"]
