"""The error for a mistake in how a command was called."""


class UserError(Exception):
    """A mistake that the user can mend. It is printed as one line, with no traceback."""
