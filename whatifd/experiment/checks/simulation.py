"""Whether the control's conversations with the simulated user are like those that real users had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.early_ends import EarlyEnds
from whatifd.experiment.checks.turn_growth import TurnGrowth
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.replay.case import Case, Replay
from whatifd.replay.conversations.runner import TURN_LIMIT
from whatifd.replay.transcript import mean_turns, simulated_turn_share
from whatifd.report.text import count
from whatifd.stats.signs import is_apart
from whatifd.verdict.outcome import Arm, CaseKey, Missing
from whatifd.verdict.records import Finding, Severity

_ARMS: tuple[Arm, ...] = ("control", "candidate")
_MOST_MADE = 20
_MOST_LENGTH_GAP = 0.2
# A cohort is chosen for scoring well or badly, so an agent that varies drifts the other way when replayed.
_MOST_DRIFT = 0.4
_STANDARD_ERRORS, _STANDARD_ERRORS_IF_MADE = 2.33, 1.645
_FIX = (
    "Read the control's conversations beside the recordings, with whatifd show. If the simulated user is at "
    "fault, name a stronger model under target.user_model. If the agent is, check that it builds each answer "
    "from the history that it is given, and that these traces are of today's agent."
)


@dataclass(frozen=True)
class _Met:
    """One conversation with the simulated user, beside its recording."""

    case: Case
    recorded: Attempt | None
    attempt: Attempt

    @property
    def is_whole(self) -> bool:
        fault = self.attempt.replay and self.attempt.replay.fault
        return not fault or fault.code == TURN_LIMIT

    @property
    def turns(self) -> int:
        replay = self.attempt.replay
        return len(replay.output.turns) if replay and replay.output else 0


class SimulationCheck:
    """Call `complete` once the pairs are scored. It does nothing where cases are not conversations."""

    def __init__(self, session: Session, arms: Arms) -> None:
        self._session, self._arms = session, arms
        self._made: dict[CaseKey, CaseResults] = {}
        self._early_ends = EarlyEnds(session, arms)

    async def complete(self, pairs: Sequence[Pair]) -> None:
        await self._early_ends.complete(pairs)
        await self._make_control_meet_user(pairs)

    async def _make_control_meet_user(self, pairs: Sequence[Pair]) -> None:
        """Make the control meet the simulated user, if it was mostly the candidate that did.

        Otherwise only the candidate would have a user who forgives more, or leaves sooner, than a real one.
        """
        asked = {arm: sum(_times_asked(getattr(p, arm)[0]) for p in pairs) for arm in _ARMS}
        if not self._arms.choice.is_replayed or 2 * asked["control"] >= asked["candidate"]:
            return
        new = []
        for pair in pairs:
            start, own = _start(pair.candidate[0]), _start(pair.control[0])
            if (
                start
                and start < (own or start + 1)
                and pair.key not in self._made
                and len(self._made) < _MOST_MADE
            ):
                result = CaseResults.of(replace(pair.case, simulates_from=start))
                result.recorded = pair.recorded or result.recorded
                self._made[pair.key] = result
                new.append(self._session.plan(result, [self._arms.control.variant]))
        if new:
            await self._session.finish(new)

    def findings(self, pairs: Sequence[Pair], suite: Suite) -> Iterator[Finding]:
        """`pairs` are the sample's."""
        if self._arms.config.target.fork != "conversation":
            return
        choice, name = self._arms.choice, self._arms.control.variant.name
        # Against a baseline run, today's agent is the only one that is replayed.
        arm: Arm = "control" if choice.is_replayed else "candidate"
        met = [_Met(p.case, p.recorded, a) for p in pairs if _start(a := p.seen(arm)[0])]
        made = [_Met(r.case, r.recorded, r.repeats[name][0]) for r in self._made.values()]
        if met and not choice.is_replayed and choice.mode != "baseline":
            message = (
                "Only the candidate met the simulated user, so nothing shows that it acts like a real one."
            )
            yield _finding(
                "simulation_not_checked",
                "blocks_ship",
                message,
                "Replay a control.\ncontrol:\n  mode: replay",
            )
        else:
            yield from self._unlike(met, suite, len(pairs), f"the {arm}'s", is_made=False)
            yield from self._unlike(made, suite, len(pairs), "the control's extra", is_made=True)
        yield from self._early_ends.findings(suite)
        yield from TurnGrowth(self._arms.config, pairs).findings()
        yield _finding("conversations_compared", "info", _summary(pairs, suite, len(made)))

    def _unlike(
        self, met: list[_Met], suite: Suite, total: int, whose: str, *, is_made: bool
    ) -> Iterator[Finding]:
        policy, whole = self._arms.config.decision, [each for each in met if each.is_whole]
        subject = f"{whose} {count(len(met), 'conversation')} with the simulated user"
        if len(met) - len(whole) > max(len(whole), total * policy.max_mean_drop):
            message = (
                f"Only {len(whole):,} of {subject} came to an end, too few to compare with the recordings."
            )
            yield _finding(
                "simulation_not_checked", "blocks_ship", message, "Mend the failures, and run again."
            )
            return
        errors, gaps = _STANDARD_ERRORS_IF_MADE if is_made else _STANDARD_ERRORS, []
        lengths = [(len(each.case.turns), each.turns) for each in whole]
        moves = [(new - old) / max(old, new) for old, new in lengths]
        if is_apart(moves, -_MOST_LENGTH_GAP, _MOST_LENGTH_GAP, errors):
            gaps.append(
                "took {1:.1f} turns, against {0:.1f} as recorded".format(
                    *map(fmean, zip(*lengths, strict=True))
                )
            )
        for cohort in dict.fromkeys(each.case.cohort for each in whole):
            scores = [s for each in whole if each.case.cohort == cohort and (s := _scores(each, suite))]
            most = policy.critical_mean_drop
            drift = most if is_made else max(most, _MOST_DRIFT)
            low, high = (-most, drift) if cohort == "failure" else (-drift, most)
            if is_apart([new - old for old, new in scores], low, high, errors):
                old, new = map(fmean, zip(*scores, strict=True))
                gaps.append(f"scored {new:.2f} in the {cohort} cohort, against {old:.2f} as recorded")
        if gaps:
            message = f"The simulation is unlike production: {subject} {' and '.join(gaps)}."
            # Where only the candidate had this user, even its losses may be the user's doing.
            yield _finding(
                "simulation_unlike_production", "blocks_all" if is_made else "blocks_ship", message, _FIX
            )


def _start(attempt: Attempt) -> int | None:
    return attempt.replay.simulated_from if attempt.replay else None


def _times_asked(attempt: Attempt) -> int:
    return attempt.replay.simulated_turns + 1 if attempt.replay and _start(attempt) else 0


def _scores(met: _Met, suite: Suite) -> tuple[float, float] | None:
    """As recorded and as replayed. A conversation that never ends scores the worst."""
    old, new = suite.score(met.recorded or Attempt()), suite.score(met.attempt)
    new = 0.0 if new is Missing.ERROR else new
    return None if isinstance(old, Missing) or isinstance(new, Missing) else (old, new)


def _summary(pairs: Sequence[Pair], suite: Suite, made: int) -> str:
    parts = [f"The recordings took {fmean(len(pair.case.turns) for pair in pairs):.1f} turns."]
    for arm in _ARMS:
        if turns := mean_turns(replays := replays_of(pairs, arm)):
            parts.append(
                f"The {arm} took {turns:.1f}, with {simulated_turn_share(replays) or 0:.0%} of the user's "
                "turns "
                f"and {_simulated_tool_share(replays):.0%} of the tool results simulated."
            )
    replayed = [_Met(p.case, p.recorded, p.control[0]) for p in pairs if p.control[0].replay]
    if scores := [both for each in replayed if (both := _scores(each, suite))]:
        old, new = map(fmean, zip(*scores, strict=True))
        parts.append(f"The control scored {new:.2f}, against {old:.2f} as recorded.")
    if made:
        extra = count(made, "extra conversation")
        parts.append(f"To check the simulated user, the control had {extra} with it.")
    return " ".join(parts)


def _simulated_tool_share(replays: Sequence[Replay]) -> float:
    uses = [counts for replay in replays for counts in replay.tool_use.values()]
    return sum(use.get("simulated", 0) for use in uses) / max(sum(sum(use.values()) for use in uses), 1)


def _finding(code: str, severity: Severity, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity=severity, message=message, fix=fix)
