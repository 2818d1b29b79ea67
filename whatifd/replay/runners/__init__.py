"""What runs an agent on a case."""
