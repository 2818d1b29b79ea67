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


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """`faults` maps each fault to its variant.

    Attributes:
        harm: `gross` breaks every answer, `few` every fourth, and `slight` takes 0.2 off each score.
        warm: A harmless change ran first, and left its results in the store.
        installed: Run the installed command, not a fork of a process that has done the imports.
        sabotage: A function in `sabotage.py` that breaks the product, to prove that a check can fail.
    """

    seed: int = 0
    faults: dict[str, str] = field(default_factory=dict)
    harm: str | None = "few"
    runner: str = "builtin"
    sequential: bool = False
    warm: bool = False
    installed: bool = False
    sabotage: str | None = None

    @property
    def has_short_timeouts(self):
        return bool(self.faults.keys() & {"slow", "hang"})

    def __str__(self):
        faults = " + ".join(f"{name}:{variant}" for name, variant in self.faults.items())
        flags = [name for name in ("sequential", "warm", "installed") if getattr(self, name)]
        return ", ".join([faults, self.runner, f"harm:{self.harm or 'none'}", *flags])


def draw(seed):
    """The faults lead in turn. Half of the runs have that one alone, and the rest up to three more."""
    random = Random(seed)
    names = [FAULTS[seed % len(FAULTS)], *random.sample(FAULTS, random.choice([0, 0, 0, 1, 2, 3]))]
    faults = {name: random.choice(VARIANTS[name]) for name in names}
    harm = random.choice(["gross", "few", "few", "slight", None])
    if not harm:  # A change whose runner fails where the control's does not is a harmful one.
        faults |= dict.fromkeys(faults.keys() & RUNNER_FAULTS, "both_arms")
    runners = ["python", "exec"] + ["builtin"] * (0 if faults.keys() & RUNNER_FAULTS else 4)
    return Scenario(
        seed=seed,
        faults=faults,
        harm=harm,
        runner=random.choice(runners),
        sequential=random.random() < 0.3,
        warm=random.random() < 0.2 or faults.get("read_only") in ("home", "store", "reports"),
        installed=seed % 29 == 7,
    )
