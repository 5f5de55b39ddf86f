"""Who may call the server: its keys, named tokens and allowed origins."""
