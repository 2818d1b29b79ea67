"""The set-ups that every mutant is tried in. To add one, add a value to an axis or a line to `_EXTRAS`."""

import shlex
import sys
from dataclasses import dataclass, field
from itertools import product

from tests.mutants import conversations
from tests.mutants.comparisons import COMPARED
from tests.mutants.explained import EXPLAINED
from tests.mutants.fixed_sets import FIXED_SETS
from tests.mutants.harms import BAD_WORDS

# Each value of these axes is what it adds to the config. Everything else stays at its default.
RUNNERS = {
    "builtin": {},
    "builtin-step": {"target": {"fork": "step"}},
    "function": {"target": {"runner": "python:agent:reply"}},
    "command": {"target": {"runner": f"command:{shlex.quote(sys.executable)} -S agent.py --once"}},
    "python": {"target": {"runner": "python:agent:run"}},
    "exec": {"target": {"runner": f"exec:{shlex.quote(sys.executable)} -S agent.py"}},
}
CONTROLS = {
    "builtin": {},
    "ref": {},
    "replay": {},
    "recorded": {"control": {"mode": "recorded"}},
    "baseline": {"control": {"mode": "baseline"}},
}
SCORERS = {
    "judge": {},
    "check": {"scorer": {"metrics": [{"name": "wording", "check": {"not_contains": BAD_WORDS}}]}},
    "score_fn": {"scorer": {"score_fn": "python:scorer:score"}},
}
STORES = ("cold", "warm", "resumed")
TREES = ("clean", "dirty")


@dataclass(frozen=True)
class Setup:
    """`control` is the mode that the report must name. `config` is laid over what the axes give."""

    runner: str
    control: str
    store: str
    tree: str
    note: str = ""
    config: dict = field(default_factory=dict)

    @property
    def edits_code(self):
        """Whether the change is to agent.py. Otherwise it is to the prompt file that `change` names."""
        return not self.runner.startswith("builtin") and self.control != "replay"

    @property
    def is_valid(self):
        return self.control not in (("ref", "replay") if self.runner.startswith("builtin") else ("builtin",))

    def __str__(self):
        return "/".join(filter(None, (self.runner, self.control, self.store, self.tree, self.note)))


_EXTRAS = [
    *(Setup(*values) for values in EXPLAINED),
    *(Setup(*values) for values in COMPARED),
    *(Setup(*values) for values in FIXED_SETS),
    *(Setup(*axes, "conversation", conversations.CONFIG) for axes in conversations.AXES),
    Setup("python", "ref", "warm", "dirty", "watch", {"target": {"watch": ["*.py"]}}),
    Setup("python", "ref", "resumed-after-edit", "dirty"),
    Setup("exec", "recorded", "resumed-after-edit", "clean"),
    Setup(
        "builtin", "builtin", "warm", "clean", "grows", {"selection": {"baseline_cohort": {"max_limit": 320}}}
    ),
]
_CROSS = [Setup(*values) for values in product(RUNNERS, CONTROLS, STORES, TREES)]
SETUPS = {str(setup): setup for setup in _CROSS + _EXTRAS if setup.is_valid}
