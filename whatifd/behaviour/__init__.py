"""How the agent's behaviour moved, whatever the scores say. It calls no model."""
