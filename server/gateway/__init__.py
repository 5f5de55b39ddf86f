"""The one HTTP server in front of both engines. It never imports torch."""
