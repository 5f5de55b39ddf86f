"""Going through many files with one model, in runs that can be resumed."""
