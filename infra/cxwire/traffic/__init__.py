"""What apps' conversations say about their calls. Nothing that a user or a remote said gets past `spans`."""
