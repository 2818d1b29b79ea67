"""Finding the edits that cause an effect, by replaying subsets of them. It knows only an oracle."""
