"""The Ray engine: the embedded engine's pieces, hosted in actors on a cluster's nodes."""
