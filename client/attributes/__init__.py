"""Showing each object's best crops to second models, beside a stream or after a whole reply."""
