"""`whatifd init` and `whatifd demo`: files to start from. Nothing here overwrites a file."""
