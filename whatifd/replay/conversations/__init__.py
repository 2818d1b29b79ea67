"""Playing a whole conversation, turn by turn, through any runner."""
