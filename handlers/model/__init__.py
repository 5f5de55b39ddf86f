"""A loaded model: its hooks, its preprocessing and its task."""
