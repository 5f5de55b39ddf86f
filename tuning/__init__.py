"""Finding the fastest way to run a packed model on this processor that keeps its answers."""
