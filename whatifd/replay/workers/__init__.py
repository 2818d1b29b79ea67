"""What runs outside the main process. It imports little, so that a runner starts quickly."""
