"""Showing and saving results: files, pictures, the terminal and the preview page."""
