"""The documented settings of `run_pipeline`."""
