"""The parts of `framelane watch`: its file of cameras, their alerts, and keeping them running."""
