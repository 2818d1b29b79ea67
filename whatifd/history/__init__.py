"""Run records, baselines, and how a run compares with earlier ones."""
