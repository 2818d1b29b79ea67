"""The stats stage."""
