"""The endings of files that hold a program's code."""

import re

SCRIPT = re.compile(r"\.(py|[cm]?[jt]sx?)")
CODE = re.compile(rf"{SCRIPT.pattern}|\.(go|rs|rb|java|kt|cs|php|swift|exs?|sh|c|cc|cpp)")
