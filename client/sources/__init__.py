"""Reading frames from cameras, files, pipes and arrays."""
