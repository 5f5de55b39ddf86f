"""The receivers of a file of cameras. The webhook is in client/events, as `stream` has it too."""
