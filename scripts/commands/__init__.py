"""One module for each subcommand of `framelane`."""
