"""Evaluates variants of an agent on cases. It owns the store, the budget and the engine."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

from whatifd.base.credentials import credentials
from whatifd.config import Config
from whatifd.engines.choice import open_engine
from whatifd.errors import ConfigError
from whatifd.experiment.estimate import Estimate, estimate
from whatifd.experiment.keys import Keys
from whatifd.experiment.results import CaseResults
from whatifd.experiment.results_store import ResultStore
from whatifd.experiment.scores import Scores
from whatifd.experiment.task import Task, Workbench, all_of
from whatifd.models.budget import Budget
from whatifd.models.gateway import Gateway
from whatifd.models.routes import Routes
from whatifd.replay.case import Case
from whatifd.replay.code import Code
from whatifd.replay.conversations.runner import ConversationRunner
from whatifd.replay.request import check_builtin_settings
from whatifd.replay.runners.builtin import BuiltinRunner
from whatifd.replay.runners.runner import Runner, Services
from whatifd.replay.runners.users import UsersRunner
from whatifd.replay.runners.workers import Workers
from whatifd.replay.variant import Variant, side_by_side
from whatifd.report.progress import Progress
from whatifd.scoring.scorer import Scorer
from whatifd.store.database import Database
from whatifd.store.journal import Journal
from whatifd.store.project import Project


class Session:
    """Use it with `async with`, which ends every process that it started.

    Args:
        identity: Sessions with the same one can resume each other.
        reuse_replays: Off where a stored replay would hide drift.
    """

    def __init__(
        self,
        config: Config,
        *,
        project: Project | None = None,
        identity: str = "",
        resume: bool = False,
        reuse_replays: bool = True,
        progress: Progress | None = None,
    ) -> None:
        self.config, self.progress = config, progress or Progress(None)
        self.cleanup = AsyncExitStack()
        self._database = Database(config.folder, self.progress.note)
        self.journal = Journal(
            self._database,
            identity,
            mode=config.scorer.cache_mode,
            max_age_days=config.trust_floor.max_cache_age_days,
            resume=resume,
            secrets=credentials(),
        )
        self.routes = Routes(config.models)
        self.budget = Budget(**config.budget.model_dump())
        self.keys = Keys(config, project or Project(config))
        self.store = ResultStore(
            self.journal,
            self.budget,
            self.routes.prices,
            is_on=config.scorer.cache_mode != "off",
            reuses_calls=reuse_replays,
        )
        # A user's code may depend on what we cannot see, so it runs anew unless watched.
        is_known = not config.target.runs_users_code or config.target.watch is not None
        self._reuses_replays = reuse_replays and is_known
        self._workers: dict[str, Workers] = {}
        # One for each variant in use, by its `id`, so that a case is planned once.
        self._builtin: WeakValueDictionary[int, BuiltinRunner] = WeakValueDictionary()
        self._code: dict[str, Code] = {}
        self._planned = 0

    async def __aenter__(self) -> Self:
        try:
            self._engine = open_engine(self.config)
        except BaseException:
            self._database.close()
            raise
        self._gateway = gateway = Gateway(self._engine.transport, self.budget, self.routes)
        self.scorer = Scorer(self.config, gateway, self._engine.raters)
        self._services = Services(self.config, gateway, self.store)
        metrics = self.config.scorer.all_metrics
        self._bench = Workbench(
            metrics=metrics,
            policy=self.config.decision,
            scorer=self.scorer,
            store=self.store,
            keys=self.keys,
            reuses_replays=self._reuses_replays,
        )
        self.cleanup.callback(self._database.close)
        self.cleanup.push_async_callback(self._engine.close)
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self.cleanup:
            for name in list(self._workers):  # Before any checkout that they run in goes.
                await self.discard(name)

    async def evaluate(self, variants: Sequence[Variant], cases: Iterable[Case]) -> Scores:
        """Replay each case under each variant, and score those outputs and the recording."""
        variants, scores = self.admit(variants), Scores(self.config, list(map(CaseResults.of, cases)))
        await self.finish([self.plan(result, variants) for result in scores.results])
        return scores

    def admit(self, variants: Sequence[Variant]) -> list[Variant]:
        """The variants, side by side. Raises `ConfigError` for a setting that the runner cannot apply."""
        names = [variant.name for variant in variants]
        for variant in variants:  # Results and processes are kept by name.
            has_other_code = self._code.setdefault(variant.name, variant.code) != variant.code
            if has_other_code or names.count(variant.name) > 1:
                raise ConfigError(f"Two variants are named {variant.name!r}. Rename one.")
        if not self.config.target.runs_users_code:
            for variant in variants:
                check_builtin_settings(variant)
        return side_by_side(variants)

    def plan(self, result: CaseResults, variants: Sequence[Variant]) -> Task:
        """The repeats of each variant that `result` lacks. What the store holds is filled in at once."""
        if self.config.target.runs_users_code:
            self._services.note_tools(result.case)
        task, repeats = Task(result, variants[0].original, self._bench), range(self.config.target.repeats)
        for runner in (self.runner(variant) for variant in variants if variant.name not in result.repeats):
            result.repeats[runner.variant.name] = [task.add(result.case, runner, n) for n in repeats]
        task.find_grades()
        return task

    def plan_repeats(self, result: CaseResults, variants: Sequence[Variant], count: int) -> Task:
        """Bring each variant that is replayed up to that many repeats."""
        task = self.plan(result, variants)
        for variant in variants:
            attempts, runner = result.repeats[variant.name], self.runner(variant)
            if attempts[0].key:  # A recording or a baseline run that stands for the control has none.
                attempts += [task.add(result.case, runner, repeat) for repeat in range(len(attempts), count)]
        task.find_grades()
        return task

    def plan_rechecks(self, result: CaseResults, variants: Sequence[Variant]) -> Task:
        """One more replay for each entry. It gets past a reworded tool call, to show what lies behind."""
        task, case = (
            Task(result, variants[0].original, self._bench),
            replace(result.case, matches_loosely=True),
        )
        for variant in variants:
            earlier = result.rechecks[variant.name]
            earlier.append(task.add(case, self.runner(variant), len(earlier)))
        return task

    async def estimate(self, tasks: Sequence[Task], *, load_scorers: bool = False) -> Estimate:
        """What finishing the tasks would cost. No model is called."""
        judged = await self.scorer.start() if load_scorers or any(task.ungraded for task in tasks) else []
        return estimate(self.config.scorer, tasks, judged, self.routes.prices)

    async def get_ready(self, runners: Iterable[Runner], models: Collection[str]) -> None:
        """Wait for imports and credentials first, so that a missing one costs nothing."""
        for model in models:
            self._gateway.warm(model)
        for _, runner in sorted({runner.variant.name: runner for runner in runners}.items()):
            await runner.start()
        for model in models:
            await self._gateway.check(model)

    async def finish(self, tasks: Sequence[Task], expected: Estimate | None = None) -> None:
        """Do what is left, enough cases at a time to keep both the replays and the judge busy."""
        expected, queue = expected or await self.estimate(tasks), iter(tasks)
        await self.get_ready((pending.runner for task in tasks for pending in task.replays), expected.needed)
        self._planned += len(tasks)
        self.progress.expect(self._planned)

        async def drain() -> None:
            for task in queue:
                await task.finish()
                self.progress.advance()

        width = self.config.target.concurrency + self.config.scorer.concurrency
        try:
            await all_of(drain() for _ in range(min(width, len(tasks))))
        finally:
            self.store.withdraw_flaky_variants(most=self.config.decision.max_mean_drop / 2)

    def runner(self, variant: Variant) -> Runner:
        """Runners of variants that have one name share their processes."""
        runner = self._runner_of_turns(variant)
        is_whole = self.config.target.fork == "conversation"
        return ConversationRunner(runner, self._services) if is_whole else runner

    def _runner_of_turns(self, variant: Variant) -> Runner:
        if self.config.target.runs_users_code:
            return UsersRunner(variant, self._services, partial(self._workers_of, variant))
        runner = self._builtin.get(id(variant)) or BuiltinRunner(variant, self._services)
        return self._builtin.setdefault(id(variant), runner)

    def warm(self, model: str) -> None:
        """Start loading the model's provider, without waiting."""
        self._engine.transport.warm(model)

    async def discard(self, variant: str) -> None:
        """End the variant's processes."""
        if workers := self._workers.pop(variant, None):
            await workers.close()

    def _workers_of(self, variant: Variant) -> Workers:
        if variant.name not in self._workers:
            self._workers[variant.name] = self._engine.workers(variant.name, variant.code)
        return self._workers[variant.name]
