"""What a runner's own programs load as they start. It needs only the standard library of Python 3.9."""
