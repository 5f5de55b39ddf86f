"""Making frames small, and sending them to the server in batches."""
