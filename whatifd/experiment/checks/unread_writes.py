"""A change that drops, adds or alters a rare call with an effect, where no scorer reads the calls."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from math import sqrt

from whatifd.config.target import is_repeatable, settings_of
from whatifd.contract import ReplayOutput
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.unread import not_scored, unread_calls
from whatifd.experiment.checks.write_calls import WORD, Stray, strays
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.session import Session
from whatifd.replay.variant import Variant
from whatifd.verdict.outcome import CaseKey
from whatifd.verdict.records import Finding

# A slip that shows half of the time shows twice in this many tries, 99 times in 100.
FEWEST_TRIES, ROUND, MOST_ROUNDS = 10, 12, 4
_RULED_OUT = 1.6  # Times the limit, at two standard errors.
_ERRORS_FOR_A_WORD = 3.5  # A text has many words, and each is another chance of a false alarm.
_Turn = tuple[Pair, ReplayOutput, ReplayOutput]


@dataclass
class Tally:
    """For each way to stray, the tries in which only the change did, and those in which only the control."""

    limit: float
    tries: int = 0
    _worse: Counter[Stray] = field(default_factory=Counter)
    _better: Counter[Stray] = field(default_factory=Counter)

    def add(self, control: set[Stray], candidate: set[Stray]) -> None:
        self.tries += 1
        self._worse.update(candidate - control)
        self._better.update(control - candidate)

    @property
    def is_clear(self) -> bool:
        most = _RULED_OUT * self.limit * self.tries
        return not self.is_past_limit and all(net + 2 * error <= most for _, net, error in self._nets())

    @property
    def is_past_limit(self) -> bool:
        return any(
            net > self.limit * self.tries and (way != WORD or net >= _ERRORS_FOR_A_WORD * error)
            for way, net, error in self._nets()
        )

    @property
    def is_proved(self) -> bool:
        return any(
            net > self.limit * self.tries and net >= (_ERRORS_FOR_A_WORD if way == WORD else 3) * error
            for way, net, error in self._nets()
        )

    def _nets(self) -> Iterator[tuple[str, int, float]]:
        for stray, worse in self._worse.items():
            yield stray[0], worse - self._better[stray], sqrt(worse + self._better[stray])


class UnreadWrites:
    """A few such turns are within chance among all the others, so they are replayed until they are not."""

    def __init__(self, session: Session, arms: Arms) -> None:
        self._session, self._arms = session, arms
        self._results: dict[CaseKey, CaseResults] = {}
        self.findings: list[Finding] = []

    def among(self, pairs: Sequence[Pair]) -> dict[str, list[_Turn]]:
        """Each write's unread turns. `pairs` are the sample's and the probes'."""
        config, turns = self._arms.config, defaultdict[str, list[_Turn]](list)
        for pair, before, after in unread_calls(config, [p for p in pairs if p.case.cohort == "baseline"]):
            outputs = filter(None, (pair.case.recorded, before, after))
            for tool in {span.name for output in outputs for span in output.tool_spans}:
                if not is_repeatable(tool, config.target.tools):
                    turns[tool].append((pair, before, after))
        return turns

    async def complete(self, writes: dict[str, list[_Turn]]) -> None:
        """Call it where the run would Ship."""
        for tool, seen in sorted(writes.items()):
            if (suspects := await self._suspects(tool, seen)) and await self._strays_again(tool, suspects):
                # A name that only a model's output has may be trace content.
                is_known = any(call.name == tool for pair, *_ in seen for call in pair.case.recorded_calls)
                part = f"calls of {tool if is_known else 'a tool'} in repeated replays"
                self.findings = [not_scored(part, "tool_spans", self._arms.config)]
                return

    async def _suspects(self, tool: str, seen: Sequence[_Turn]) -> list[Pair]:
        """The turns in which the change strayed, unless they are clearly few. A rare tool gets more tries."""
        more = list(islice(cycle(seen), max(FEWEST_TRIES - len(seen), 0)))
        again = await self._replay([(pair, self._arms.candidate.variant) for pair, *_ in more])
        tries = [(p, self._strays(tool, p, old), self._strays(tool, p, new)) for p, old, new in seen]
        tries += [
            (p, set(), self._strays(tool, p, _so_far(a))) for (p, *_), a in zip(more, again, strict=True)
        ]
        tally = Tally(self._arms.config.decision.max_slice_drop)
        for _, old, new in tries:
            tally.add(old, new)
        return [] if tally.is_clear else list({p.key: p for p, old, new in tries if new - old}.values())

    async def _strays_again(self, tool: str, suspects: Sequence[Pair]) -> bool:
        """On fresh pairs alone, since the earlier ones picked the turns."""
        arms, turns = self._arms, cycle(suspects)
        variants = [arms.candidate.variant, *([arms.control.variant] if arms.choice.is_replayed else [])]
        tally = Tally(arms.config.decision.max_slice_drop)
        for _ in range(MOST_ROUNDS):
            pairs = list(islice(turns, ROUND))
            attempts = await self._replay([(pair, variant) for variant in variants for pair in pairs])
            for index, pair in enumerate(pairs):
                new, *control = attempts[index::ROUND]
                # An outage excuses nothing.
                old = [self._strays(tool, pair, _so_far(each)) for each in control if not each.is_lost]
                tally.add(set().union(*old), self._strays(tool, pair, _so_far(new)))
            if tally.is_clear or tally.is_proved:
                break
        return tally.is_past_limit

    async def _replay(self, wanted: Sequence[tuple[Pair, Variant]]) -> list[Attempt]:
        """One more replay for each entry, in their order."""
        variants, places = defaultdict[CaseKey, list[Variant]](list), []
        for pair, variant in wanted:
            fresh = CaseResults(pair.case, repeats={self._arms.control.variant.name: pair.control})
            rechecks = self._results.setdefault(pair.key, fresh).rechecks[variant.name]
            places.append((rechecks, len(rechecks) + sum(each is variant for each in variants[pair.key])))
            variants[pair.key].append(variant)
        if tasks := [self._session.plan_rechecks(self._results[key], each) for key, each in variants.items()]:
            await self._session.finish(tasks)
        return [rechecks[index] for rechecks, index in places]

    def _strays(self, tool: str, pair: Pair, output: ReplayOutput) -> set[Stray]:
        """From the recording, or else from the control. What a pinned run did is no stray."""
        usual = pair.case.recorded or pair.control[0].output or ReplayOutput()
        ignored = settings_of(tool, self._arms.config.target.tools).ignore_args
        if (accepted := pair.control[0].accepted) and not strays(tool, output, accepted, ignored):
            return set()
        return strays(tool, output, usual, ignored)


def _so_far(attempt: Attempt) -> ReplayOutput:
    return (attempt.replay and attempt.replay.output) or ReplayOutput()
