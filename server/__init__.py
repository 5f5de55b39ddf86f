"""Running a server over a store of archives."""
