"""A change that drops or adds a rare call with an effect, where no scorer reads the calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from whatifd.config.target import is_repeatable
from whatifd.contract import ReplayOutput
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.unread import not_scored, unread_calls
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.session import Session
from whatifd.verdict.records import Finding

# Each round's fresh pairs, and how many more of them must stray with the change. Arms that are alike pass
# both rounds in under 1% of runs, however much they vary.
_ROUNDS = ((4, 2), (6, 7))


class UnreadWrites:
    """A few such turns are within chance among all the others, so they are replayed until they are not."""

    def __init__(self, session: Session, arms: Arms) -> None:
        self._session, self._arms = session, arms
        self.findings: list[Finding] = []

    async def complete(self, pairs: Sequence[Pair]) -> None:
        """Call it where the run would Ship. `pairs` are the sample's and the probes'."""
        for tool, strayed in self._suspects([pair for pair in pairs if pair.case.cohort == "baseline"]):
            if await self._strays_again(tool, strayed):
                # A name that only a model's output has may be trace content.
                is_known = any(call.name == tool for pair in pairs for call in pair.case.recorded_calls)
                part = f"calls of {tool if is_known else 'a tool'} in repeated replays"
                self.findings = [not_scored(part, "tool_spans")]
                return

    def _suspects(self, pairs: Sequence[Pair]) -> Iterator[tuple[str, list[Pair]]]:
        """Each write whose calls left the recording only with the change, in too many of its turns."""
        config, moves = self._arms.config, defaultdict[str, list[tuple[Pair, int]]](list)
        for pair, before, after in unread_calls(config, pairs):
            outputs = filter(None, (pair.case.recorded, before, after))
            for tool in {span.name for output in outputs for span in output.tool_spans}:
                if not is_repeatable(tool, config.target.tools):
                    moves[tool].append(
                        (pair, self._strays(tool, pair, after) - self._strays(tool, pair, before))
                    )
        for tool, found in sorted(moves.items()):
            if sum(move for _, move in found) > config.decision.max_slice_drop * len(found):
                yield tool, list({pair.key: pair for pair, move in found if move > 0}.values())

    async def _strays_again(self, tool: str, pairs: Sequence[Pair]) -> bool:
        control, candidate = self._arms.control.variant, self._arms.candidate.variant
        variants = [control, candidate] if self._arms.choice.is_replayed else [candidate]
        results = [CaseResults(pair.case, repeats={control.name: pair.control}) for pair in pairs]

        def count(name: str) -> int:
            return sum(
                self._strays(tool, pair, _output_so_far(attempt))
                for pair, result in zip(pairs, results, strict=True)
                for attempt in result.rechecks[name]
                if name == candidate.name or not attempt.is_lost  # An outage excuses nothing.
            )

        for size, least in _ROUNDS:
            shares = [len(range(n, size, len(results))) for n in range(min(size, len(results)))]
            await self._session.finish(
                [
                    self._session.plan_rechecks(result, variants * share)
                    for result, share in zip(results, shares, strict=False)
                ]
            )
            if count(candidate.name) - count(control.name) < least:
                return False
        return True

    def _strays(self, tool: str, pair: Pair, output: ReplayOutput) -> bool:
        """Whether it calls the tool more or less often than the recording, or else the control."""
        usual = pair.case.recorded or pair.control[0].output or ReplayOutput()
        ours, theirs = (sum(span.name == tool for span in each.tool_spans) for each in (output, usual))
        return ours != theirs


def _output_so_far(attempt: Attempt) -> ReplayOutput:
    return (attempt.replay and attempt.replay.output) or ReplayOutput()
