"""Answering every frame while running the model only on some: what `adaptive=true` does."""
