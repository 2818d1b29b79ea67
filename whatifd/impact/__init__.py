"""The impact stage."""
