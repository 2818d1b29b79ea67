"""Run records and pins in `.whatifd/runs/`, and the choice of a baseline among them."""
