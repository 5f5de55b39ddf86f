"""The parts of `framelane eval`."""
