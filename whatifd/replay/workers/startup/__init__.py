"""A folder for `PYTHONPATH`, from which every Python process at the base commit starts."""
