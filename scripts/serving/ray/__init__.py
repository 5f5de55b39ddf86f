"""Serving on Ray Serve."""
