"""A folder for `PYTHONPATH`, from which every Python process of the control arm starts."""
