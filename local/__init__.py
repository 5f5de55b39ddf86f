"""Running an archive in this process, with no server."""
