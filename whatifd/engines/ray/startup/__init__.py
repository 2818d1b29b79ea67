"""A folder for the PYTHONPATH of the control's processes on a node."""
