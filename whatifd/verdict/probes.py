"""The rule for one probe: how many traces it gets, and when it has found harm.

A probe is first screened, mostly with the candidate alone. One that looks harmed is then followed with both
arms. Only the pairs that it asked for from then on count as proof, so screening cannot bias the test.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, comb, prod
from typing import Literal, NamedTuple

from whatifd.verdict.levels import PROBE_SHARE
from whatifd.verdict.probe_falls import Falls
from whatifd.verdict.probe_readings import Reader, Reading

State = Literal["held", "harmed", "falling", "broken", "unfinished", "unscored", "no_traces", "left_out"]

BATCHES = (4, 8, 12, 16)
MOST_REPEATS = 40
_STAKE = 0.8
_SPARE_TRACES = 4
_MOST_TRIES = 8
_LEAST_BROKEN, _TRIES_IF_BROKEN = 3, 4
_MOST_UNMEASURED = 12
# How rarely scattered falls may bunch as they do in a probe: in some of its traces, and in a whole group.
_BUNCHED, _BUNCHED_WHOLE = 0.002, 0.05


@dataclass(eq=False)
class Member:
    """A turn in a probe. Those of one cluster, and copies, share a `unit`.

    `is_named` is false for one that is only somewhat like the seed. Other probes may add to `readings`.
    One that `is_cleared` fell at first by accident, so that reading does not count.
    """

    key: Hashable
    unit: Hashable
    readings: list[Reading]
    is_named: bool = True
    is_cleared: bool = False

    def move(self, name: str) -> float:
        readings = self.readings[1:] if self.is_cleared else self.readings
        return sum(reading.moves[name] for reading in readings) / len(readings)


@dataclass(kw_only=True, eq=False)
class Probe:
    """The caller adds the `members` and `bets` that each step asks for, and says when the traces run out.

    Attributes:
        quota: How many traces screen it.
        is_ranked: Its traces come from a search, the likeliest first. Else they are a group's.
        is_suspect: It fell in the sample, and is followed unless retries clear it.
        is_direct: Its seed is a part of the change, so its traces are where harm is likeliest.
        peers: How many probes of its kind there are, any of which might fall by chance.
        bets: The readings of the fresh pairs that it asked for once it was followed.
        is_whole: It has every distinct named trace. `is_dry` says that it can get no trace at all.
        core: The members that fell together, once they are being repeated.
    """

    quota: int
    is_ranked: bool = False
    is_suspect: bool = False
    is_direct: bool = False
    peers: int = 1
    members: list[Member] = field(default_factory=list)
    bets: list[Reading] = field(default_factory=list)
    is_whole: bool = False
    is_dry: bool = False
    core: list[Member] = field(default_factory=list)
    state: State = "unfinished"
    level: float | None = None
    was_retried: bool = False
    batches: int = 0
    repeats: int = 0

    @property
    def is_followed(self) -> bool:
        return self.level is not None

    @property
    def is_in_question(self) -> bool:
        return self.is_followed or self.is_suspect


class Draw(NamedTuple):
    """More traces. Unless `is_paired`, the control is needed only where the candidate does not pass alone."""

    traces: int
    is_paired: bool


class Retry(NamedTuple):
    """The candidate again, on members whose result may be an accident of replay."""

    members: list[Member]


class Repeat(NamedTuple):
    """Both arms again, on each member of the core."""

    times: int


class ProbeRule:
    """`background` has the readings of the turns that were drawn at random, by key. It may grow."""

    def __init__(self, reader: Reader, background: Mapping[Hashable, Sequence[Reading]]) -> None:
        self._reader, self._background, self._limit = reader, background, reader.limit
        self.falls = Falls(reader.limit, [readings[0] for readings in background.values()])
        # If the arms are alike, the chance that any probe of a run is called harmed.
        self._level, self._followed = PROBE_SHARE * (1 - reader.policy.confidence), 0

    def step(self, probe: Probe) -> Draw | Retry | Repeat | None:
        """What the probe needs next, or `None` once its `state` is final."""
        if not probe.is_followed:
            for member in probe.members:
                member.is_cleared = self.falls.is_accident(member.readings)
            if not self._looks_harmed(probe):
                return self._screen(probe)
            if retry := self._retry(probe):
                probe.was_retried = True
                return retry
            for member in probe.members:  # Beside falls that were no accident, these may be none either.
                member.is_cleared = False
            self._followed += 1  # These shares of the level sum to 1, however many probes are followed.
            probe.level = self._level / (self._followed * (self._followed + 1) * len(self._reader.names))
        # Repeats may clear some of a core, and leave a smaller one.
        core = probe.core if self._falling(probe.core) else self._core(probe)
        falling = self._falling(core)
        if any(self._is_proven(probe, name) for name in falling):
            probe.core, probe.state = core, "harmed"
        elif (
            falling
            and sum(self.falls.fell(bet) and not bet.measured for bet in probe.bets) >= _MOST_UNMEASURED
        ):
            probe.core, probe.state = core, "falling"
        elif not probe.repeats and self._wants_traces(probe, has_core=bool(core)):
            probe.batches += 1
            return Draw(BATCHES[probe.batches - 1], is_paired=True)
        elif falling and probe.repeats < MOST_REPEATS:
            times = ceil((16 if probe.repeats else 8) / len(core))
            probe.core, probe.repeats = core, probe.repeats + times * len(core)
            return Repeat(times)
        elif not falling and (blanks := self._blanks(probe)):
            return Retry(blanks)
        elif falling or (probe.batches == len(BATCHES) and self.still_falls(probe)):
            probe.state = "falling"
        else:
            probe.core = []
            return _end(probe)
        return None

    def is_lead(self, readings: list[Reading]) -> bool:
        """Whether a turn keeps failing, and its control seldom fails too."""
        return self.falls.is_steady(readings) and self.is_worse(Member(None, None, readings))

    def is_worse(self, member: Member) -> bool:
        return bool(self._falling([member]))

    def is_better(self, member: Member) -> bool:
        return not self.is_worse(member) and any(member.move(n) > self._limit for n in self._reader.names)

    def _looks_harmed(self, probe: Probe) -> bool:
        if probe.is_suspect and not probe.was_retried:
            return True
        if probe.is_ranked or probe.is_suspect:
            return any(map(self.is_worse, probe.members))
        return self.still_falls(probe)

    def _retry(self, probe: Probe) -> Retry | None:
        """The turns that got worse, until they are cleared, or together are more than accidents."""
        worse = list(filter(self.is_worse, probe.members))
        if self.falls.are_confirmed(*(member.readings for member in worse)):
            return None
        unsettled = [member for member in worse if len(member.readings) < _MOST_TRIES]
        return Retry(unsettled) if unsettled else None

    def _blanks(self, probe: Probe) -> list[Member]:
        """Beside a steady fall, the turns that both arms failed once. The control may have been unlucky."""
        if not any(self.falls.is_steady(member.readings) for member in probe.members):
            return []
        return [m for m in probe.members if len(m.readings) == 1 and not _could_show_harm(m)]

    def _screen(self, probe: Probe) -> Draw | Retry | None:
        """A trace on which both arms fail could show no harm, so another takes its place."""
        lacking = probe.quota - sum(map(_could_show_harm, probe.members))
        count = min(lacking, probe.quota + _SPARE_TRACES - len(probe.members))
        if count > 0 and not probe.is_dry:
            return Draw(count, is_paired=False)
        return _end(probe)

    def _wants_traces(self, probe: Probe, *, has_core: bool) -> bool:
        if probe.is_dry or probe.batches == len(BATCHES):
            return False
        if not (probe.batches and probe.is_ranked):
            return not probe.batches or self.still_falls(probe)
        if has_core and not any(map(self.is_worse, probe.members[-BATCHES[probe.batches - 1] :])):
            return False  # The search has run past the kind of request that fell.
        net = sum(map(self.is_worse, probe.members)) - sum(map(self.is_better, probe.members))
        return net >= len(probe.members) / 4 - 0.5

    def still_falls(self, probe: Probe) -> bool:
        return bool(self._falling(probe.members))

    def _falling(self, members: Sequence[Member]) -> list[str]:
        """The scores whose mean over those members fell past the limit."""
        names = self._reader.names if members else []
        return [name for name in names if sum(m.move(name) for m in members) < -self._limit * len(members)]

    def _is_proven(self, probe: Probe, name: str) -> bool:
        """A test martingale if the arms are alike, however each trace was picked (Ville's inequality)."""
        least = self._reader.policy.practical_delta_epsilon
        moves = [bet.measured.get(name, 0) for bet in probe.bets]
        wealth = prod(1 + _STAKE if move < 0 else 1 - _STAKE for move in moves if abs(move) > least)
        return wealth * (probe.level or 0) >= 1

    def _core(self, probe: Probe) -> list[Member]:
        """The members that fell together, more than the scattered falls elsewhere explain.

        Any change makes a few requests worse for good, and repeats of those alone would prove it.
        """
        rate, members = self._scattered_rate(probe), probe.members
        named = [member for member in members if member.is_named]
        if probe.is_whole and self._falling(named):
            is_bunched = binomial_tail(*self._worse_units(named), rate) <= _BUNCHED_WHOLE / max(
                probe.peers / 2, 1
            )
            if is_bunched and sum(map(self.is_worse, named)) >= (1 if probe.is_direct else 2):
                return named
        ends = [n for n, member in enumerate(members, 1) if self.is_worse(member)]
        chances = {}
        for end in ends if probe.is_ranked else [len(members)]:
            worse, units = self._worse_units(members[:end])
            if worse > 1 and self._falling(members[:end]):
                chances[end] = binomial_tail(worse, units, rate)
        best = min(chances, key=chances.__getitem__, default=0)
        return members[:best] if best and chances[best] <= _BUNCHED else []

    def _worse_units(self, members: Sequence[Member]) -> tuple[int, int]:
        units = defaultdict(list)
        for member in members:
            units[member.unit].append(member)
        return sum(bool(self._falling(unit)) for unit in units.values()), len(units)

    def _scattered_rate(self, probe: Probe) -> float:
        """The share of the other traffic that fell steadily, with Jeffreys' prior."""
        own = {member.key for member in probe.members}
        others = [readings for key, readings in self._background.items() if key not in own and readings]
        return (sum(map(self.falls.is_steady, others)) + 0.5) / (len(others) + 1)


def _could_show_harm(member: Member) -> bool:
    return any(reading.has_room for reading in member.readings)


def _keeps_failing(member: Member) -> bool:
    """A try that was lost does not show that it can pass."""
    known = [reading for reading in member.readings if not reading.is_lost]
    return bool(known) and all(reading.is_broken for reading in known)


def _end(probe: Probe) -> Retry | None:
    """One that saw no harm says nothing if both arms keep failing on half of what it is about."""
    named = [member for member in probe.members if member.is_named and probe.is_direct]
    broken = [member for member in named if _keeps_failing(member)]
    if len(broken) < _LEAST_BROKEN or 2 * len(broken) < len(named):
        probe.state = _ending(probe)
    elif unsettled := [member for member in broken if len(member.readings) < _TRIES_IF_BROKEN]:
        return Retry(unsettled)
    else:
        probe.state = "broken"
    return None


def _ending(probe: Probe) -> State:
    if any(map(_could_show_harm, probe.members)):
        return "held"
    if any(member.readings[-1].is_lost for member in probe.members):
        return "unfinished"
    return "unscored" if probe.members else "no_traces"


def binomial_tail(least: int, trials: int, rate: float) -> float:
    """The binomial chance of at least that many."""
    if trials > 1000:  # The coefficients would pass the largest float.
        return binomial_tail(least * 1000 // trials, 1000, rate)
    return sum(comb(trials, n) * rate**n * (1 - rate) ** (trials - n) for n in range(least, trials + 1))
