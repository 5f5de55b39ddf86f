"""The folder of archives: what it holds, what of that is live, and following its changes."""
