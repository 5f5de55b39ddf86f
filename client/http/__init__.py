"""Talking to the server: one request, its body and its reply."""
