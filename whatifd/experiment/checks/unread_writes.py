"""A change that drops, adds or alters a rare call with an effect, where no scorer reads the calls."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from math import sqrt

from whatifd.config.target import is_repeatable, settings_of
from whatifd.contract import ReplayOutput
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.unread import not_scored, unread_calls
from whatifd.experiment.checks.write_calls import NEW_VALUE, Stray, has_new_value, strays
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.session import Session
from whatifd.replay.variant import Variant
from whatifd.verdict.outcome import CaseKey
from whatifd.verdict.records import Finding

# A slip that shows half of the time shows twice in this many tries, 99 times in 100.
FEWEST_TRIES, ROUND, MOST_ROUNDS = 10, 12, 4
_RULED_OUT = 1.6  # Times the limit, at two standard errors.
_Turn = tuple[Pair, ReplayOutput, ReplayOutput]
_Try = tuple[Pair, ReplayOutput | None, ReplayOutput]
"""The control's output is `None` where it was lost or not replayed, which excuses nothing."""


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
        return not self.past_limit() and all(net + 2 * error <= most for _, net, error in self._nets())

    def past_limit(self, standard_errors: float = 0) -> set[Stray]:
        return {
            stray
            for stray, net, error in self._nets()
            if net > self.limit * self.tries and net >= standard_errors * error
        }

    def _nets(self) -> Iterator[tuple[Stray, int, float]]:
        for stray, worse in self._worse.items():
            yield stray, worse - self._better[stray], sqrt(worse + self._better[stray])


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
            suspects = await self._suspects(tool, seen)
            if ways := suspects and await self._strays_again(tool, suspects):
                # A name that only a model's output has may be trace content.
                is_known = any(call.name == tool for pair, *_ in seen for call in pair.case.recorded_calls)
                calls = f"calls of {tool if is_known else 'a tool'}"
                finding = not_scored(f"{calls} in repeated replays", "tool_spans", self._arms.config)
                if ways == {NEW_VALUE}:
                    message = (
                        f"The change gave the {calls} arguments that neither the recording nor the control "
                        "gave, and no metric that counts read them. The control varies too, which hides harm."
                    )
                    finding = finding.model_copy(update={"message": message})
                self.findings = [finding]
                return

    async def _suspects(self, tool: str, seen: Sequence[_Turn]) -> list[Pair]:
        """The turns in which the change strayed, unless they are clearly few. A rare tool gets more tries."""
        more = [pair for pair, *_ in islice(cycle(seen), max(FEWEST_TRIES - len(seen), 0))]
        again = await self._replay([(pair, self._arms.candidate.variant) for pair in more])
        tries = [*seen, *((pair, None, _so_far(each)) for pair, each in zip(more, again, strict=True))]
        tally, strayed = self._tally(tool, tries)
        return [] if tally.is_clear else strayed

    async def _strays_again(self, tool: str, suspects: Sequence[Pair]) -> set[Stray]:
        """On fresh pairs alone, since the earlier ones picked the turns."""
        arms, turns = self._arms, cycle(suspects)
        variants = [arms.candidate.variant, *([arms.control.variant] if arms.choice.is_replayed else [])]
        tries: list[_Try] = []
        for _ in range(MOST_ROUNDS):
            pairs = list(islice(turns, ROUND))
            attempts = await self._replay([(pair, variant) for variant in variants for pair in pairs])
            for index, pair in enumerate(pairs):
                new, *control = attempts[index::ROUND]
                old = next((_so_far(each) for each in control if not each.is_lost), None)
                tries.append((pair, old, _so_far(new)))
            tally, _strayed = self._tally(tool, tries)
            if tally.is_clear or tally.past_limit(standard_errors=3):
                break
        return tally.past_limit()

    def _tally(self, tool: str, tries: Sequence[_Try]) -> tuple[Tally, list[Pair]]:
        """With the turns in which the change strayed. A control vouches only for the values that it gave."""
        config, strayed = self._arms.config, dict[CaseKey, Pair]()
        tally = Tally(config.decision.max_slice_drop)
        ignored = settings_of(tool, config.target.tools).ignore_args
        known = {pair.key: [_usual(pair)] for pair, *_ in tries}
        for pair, old, _ in tries:
            known[pair.key] += [old] if old else []
        for pair, old, new in tries:
            theirs, ours = _strays(tool, pair, old, ignored), _strays(tool, pair, new, ignored)
            if ours and has_new_value(tool, new, known[pair.key], ignored):
                ours.add(NEW_VALUE)
            tally.add(theirs, ours)
            if ours - theirs:
                strayed[pair.key] = pair
        return tally, list(strayed.values())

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


def _strays(tool: str, pair: Pair, output: ReplayOutput | None, ignored: Collection[str]) -> set[Stray]:
    """What a pinned run did is no stray."""
    accepted = pair.control[0].accepted
    if output is None or (accepted and not strays(tool, output, accepted, ignored)):
        return set()
    return strays(tool, output, _usual(pair), ignored)


def _usual(pair: Pair) -> ReplayOutput:
    return pair.case.recorded or pair.control[0].output or ReplayOutput()


def _so_far(attempt: Attempt) -> ReplayOutput:
    return (attempt.replay and attempt.replay.output) or ReplayOutput()
