"""What a stream's threads share: its settings, its queues and its counts."""
