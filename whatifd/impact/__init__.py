"""Agent manifests, their diff, and the traces that a diff touches."""
