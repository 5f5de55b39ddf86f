"""Sending one video or some images, whole or in parts."""
