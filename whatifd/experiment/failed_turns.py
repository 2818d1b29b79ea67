"""Finding the turn that failed, in a conversation that is only known to have failed somewhere."""

from collections.abc import Sequence

from whatifd.experiment.after_harm import RunAfterHarm
from whatifd.experiment.looks import Looks
from whatifd.experiment.results import Attempt, CaseResults
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task
from whatifd.replay.case import Case
from whatifd.traces.trace import FAILING_BELOW
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.outcome import Missing


class RescueLooks(Looks):
    """Replays the turn of each failure whose recording the scorer rates lowest.

    Until its turns are rated, a trace has a random one, which serves for the estimate and the checks.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._unrated: dict[str, list[Task]] = {}

    def take(self, cohort: str, plan: CohortPlan) -> list[Task]:
        ratings = []
        if cohort == "failure" and not plan.is_revisit:
            done = plan.sizes[plan.look - 1] if plan.look else 0
            for case, *_ in self.selection.take(cohort, plan.sizes[plan.look])[done:]:
                ratings += self._rate(self.selection.rival_cases(case.trace.trace_id))
        return [*super().take(cohort, plan), *ratings]

    async def finish(self, tasks: Sequence[Task]) -> None:
        unrated, self._unrated = self._unrated, {}
        if not unrated:
            return await super().finish(tasks)
        ratings = [task for each in unrated.values() for task in each]
        runners = [pending.runner for task in tasks for pending in task.replays]
        await self.session.get_ready(runners, ())  # A runner that cannot start must cost nothing.
        await self.session.finish(ratings)
        chosen = {trace_id: self._choose(each) for trace_id, each in unrated.items()}
        tasks, results = [task for task in tasks if _id(task.result) not in unrated], []
        for result in self.results:
            if _id(result) not in unrated:
                results.append(result)
            for case in chosen.pop(_id(result), ()):
                results.append(self.unplayed(case))
                tasks.append(self.session.plan(results[-1], self.variants))
        self.results = results
        return await super().finish(tasks)

    def _rate(self, cases: list[Case]) -> list[Task]:
        """What is left to do before one of a trace's turns can be chosen. If nothing is, one is."""
        earlier = self.earlier_scores
        # A baseline run has scores only for the turn that it replayed.
        if known := [case for case in cases if earlier and earlier.attempts(case) is not None]:
            self.selection.settle_on(known[0].trace.trace_id, [case.turn for case in known])
            return []
        tasks = []
        for case in cases:
            recorded = Attempt(case.recorded)
            result = CaseResults(case, recorded, {variant.name: [recorded] for variant in self.variants})
            tasks.append(self.session.plan(result, self.variants))
        if any(task.ungraded for task in tasks):
            self._unrated[_id(tasks[0].result)] = tasks
            return tasks
        if tasks:
            self._choose(tasks)
        return []

    def _choose(self, ratings: Sequence[Task]) -> list[Case]:
        pairs = [self.pair(task.result) for task in ratings]
        suite, scores = Suite(self.config, pairs), list[tuple[float, int]]()
        for pair in pairs:
            for names in ([], *([metric.name] for metric in suite.metrics if metric.gate)):
                if not isinstance(score := suite.score(pair.control[0], names), Missing):
                    scores.append((score, pair.case.turn))
        lowest = min(scores, default=(1, 0))[0]
        # With the recording as the control, the lowest of several fair scores would make any reply look
        # better.
        is_usable = self.arms.choice.is_replayed or lowest < FAILING_BELOW
        turns = [turn for score, turn in scores if score == lowest and is_usable]
        return self.selection.settle_on(_id(ratings[0].result), turns)


class RescueRun(RunAfterHarm):
    _looks_type = RescueLooks


def _id(result: CaseResults) -> str:
    return result.case.trace.trace_id
