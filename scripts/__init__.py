"""The framelane command."""
