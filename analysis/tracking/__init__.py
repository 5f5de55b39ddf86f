"""Following objects from frame to frame: how they move, and which box is whose."""
