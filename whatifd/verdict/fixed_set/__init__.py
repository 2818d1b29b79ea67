"""The verdict on a fixed set, which is about those very cases. Its evidence is their repeats."""
