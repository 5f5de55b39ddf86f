"""What any part may need: output files, text and YAML files, the terminal, and a user's error."""
