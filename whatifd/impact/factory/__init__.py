"""Running a `python:` factory in a process of its own, and reading the agent that it returns."""
