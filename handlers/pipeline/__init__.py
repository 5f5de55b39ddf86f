"""From requests to replies, on any engine."""
