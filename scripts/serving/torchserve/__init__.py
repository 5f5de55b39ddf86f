"""Serving on TorchServe."""
