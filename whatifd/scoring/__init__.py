"""Scoring one output: the rubric judge, functions, Inspect scorers and free checks."""
