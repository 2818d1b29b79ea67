"""The loopback server through which a user's agent reaches its models."""
