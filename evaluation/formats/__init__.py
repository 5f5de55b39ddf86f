"""Labelled boxes as other tools store them. Each module reads or writes one format."""
