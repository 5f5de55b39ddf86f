"""Reading still images, one at a time and in batches."""
