"""What one run of the suite does, drawn from its seed."""

from dataclasses import dataclass, field
from random import Random

# Where a fault of the model service may strike. See `service.Service` for what each aim means.
_AIMS = ("passing", "outage", "harmed_outputs", "harmed_traces")
SERVICE_FAULTS = ("429", "529", "reset", "slow", "cut", "malformed")
RUNNER_FAULTS = ("hang", "segfault", "flood")
VARIANTS = {
    **dict.fromkeys(SERVICE_FAULTS, _AIMS),
    **dict.fromkeys(RUNNER_FAULTS, ("both_arms", "harmed_outputs")),
    "langfuse": ("passing", "outage"),
    "kill": ("starting", "calling", "calling", "reporting", "sigint", "sigterm"),
    "full_disk": ("file_size", "tmpfs"),
    "read_only": ("project", "home", "store", "reports"),
    "damage": ("junk", "truncated", "bits", "page", "scores", "columns"),
    "twins": ("together",),
}
FAULTS = tuple(VARIANTS)
UNMODIFIED = ("function", "command")
KINDS = ("plain", "unmodified", "conversations", "fixed_set", "compare", "explain")
_TURNS = (*KINDS, "plain", "plain")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """`faults` maps each fault to its variant.

    Attributes:
        harm: `gross` breaks every answer, `few` every fourth, and `slight` takes 0.2 off each score.
        command: `fork`, `compare`, or `explain` for `fork --explain`.
        cases: A `sample` of turns, whole `conversations`, or a `fixed_set`.
        rival: In a comparison, whether the other candidate is `harmless` or `harmful`.
        late: The model service is sound until the explanation's search has begun.
        warm: A harmless change ran first, and left its results in the store.
        installed: Run the installed command, not a fork of a process that has done the imports.
        sabotage: A function in `sabotage.py` that breaks the product, to prove that a check can fail.
    """

    seed: int = 0
    faults: dict[str, str] = field(default_factory=dict)
    harm: str | None = "few"
    runner: str = "builtin"
    command: str = "fork"
    cases: str = "sample"
    rival: str | None = None
    late: bool = False
    sequential: bool = False
    warm: bool = False
    installed: bool = False
    sabotage: str | None = None

    @property
    def has_short_timeouts(self):
        return bool(self.faults.keys() & {"slow", "hang"})

    @property
    def has_repeats(self):
        return self.command == "explain" or self.cases == "fixed_set"

    @property
    def calls(self):
        """Nearly every run makes this many model calls once the faults are due."""
        return 100 if self.cases == "conversations" or self.late or self.rival == "harmless" else 40

    @property
    def should_ship(self):
        return not self.harm or self.rival == "harmless"

    @property
    def kinds(self):
        """One run may be of several, as a comparison of conversations is."""
        own = {self.command, self.cases, "unmodified" if self.runner in UNMODIFIED else None}
        return [kind for kind in KINDS if kind in own] or ["plain"]

    def __str__(self):
        faults = " + ".join(f"{name}:{variant}" for name, variant in self.faults.items())
        flags = [name for name in ("late", "sequential", "warm", "installed") if getattr(self, name)]
        rival = [f"rival:{self.rival}"] if self.rival else []
        return ", ".join([faults, *self.kinds, self.runner, f"harm:{self.harm or 'none'}", *rival, *flags])


def draw(seed):
    """The faults lead in turn, and each round of them has the next kind of run.

    Half of the runs have that fault alone, and the rest up to three more.
    """
    random, kind = Random(seed), _TURNS[seed // len(FAULTS) % len(_TURNS)]
    names = [FAULTS[seed % len(FAULTS)], *random.sample(FAULTS, random.choice([0, 0, 0, 1, 2, 3]))]
    faults = {name: random.choice(VARIANTS[name]) for name in names}
    harm = random.choice(["gross", "few", "few", "slight", None])
    if not harm:  # A change whose runner fails where the control's does not is a harmful one.
        faults |= dict.fromkeys(faults.keys() & RUNNER_FAULTS, "both_arms")
    command = kind if kind in ("compare", "explain") else "fork"
    cases = kind if kind in ("conversations", "fixed_set") else "sample"
    if command != "fork" and random.random() < 0.2:
        cases = random.choice(["conversations", "fixed_set"])
    if cases == "fixed_set" and faults.pop("langfuse", None):  # Only a file can be a fixed set.
        faults.setdefault("kill", "calling")
    rival = random.choice(["harmless", "harmless", "harmful"]) if harm else "harmless"
    return Scenario(
        seed=seed,
        faults=faults,
        harm=harm,
        runner=random.choice(_runners(kind, faults)),
        command=command,
        cases=cases,
        rival=rival if command == "compare" else None,
        late=command == "explain" and bool(harm) and random.random() < 0.7,
        sequential=cases != "fixed_set" and random.random() < 0.3,
        warm=random.random() < 0.2 or faults.get("read_only") in ("home", "store", "reports"),
        installed=seed % 29 == 7,
    )


def _runners(kind, faults):
    """A command is a new process for each replay, so it is kept to the runs that have the fewest."""
    if kind == "unmodified":
        return UNMODIFIED
    own = ["python", "exec"] if kind == "plain" else ["python", "exec", "function"]
    return own if faults.keys() & RUNNER_FAULTS else own + ["builtin"] * 4
