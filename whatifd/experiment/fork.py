"""`whatifd fork`: from a config to a verdict on one change."""

import time

from whatifd.config import Config
from whatifd.experiment.conclude import conclude
from whatifd.experiment.control import choose_control
from whatifd.experiment.features import OpenFeatures
from whatifd.experiment.options import AnyReport, ForkOptions, ForkResult
from whatifd.experiment.preview import preview
from whatifd.experiment.start import Forks, session_for
from whatifd.experiment.unchanged import agent_is_unchanged
from whatifd.store.project import Project

_SKIPPED = "Skipped: nothing has changed, so there is nothing to test."


async def fork(
    config: Config, options: ForkOptions, features: OpenFeatures, kind: type[AnyReport]
) -> ForkResult[AnyReport]:
    """Raises `WhatifdError` where the run cannot start.

    One that is stopped later still has a report of that kind.
    """
    started, profile = time.monotonic(), config.reporting.profile_for(options.profile)
    project = Project(config, options.report_paths)
    choice = choose_control(config, project, find_base=options.if_changed)
    may_skip = options.if_changed and agent_is_unchanged(config, project, choice)
    if may_skip and config.change.is_empty:
        return ForkResult(lines=[_SKIPPED])

    async with session_for(config, options, project) as session:
        run = (await Forks.open(session, choice, options, features)).run(options.candidate)
        tasks = run.begin()
        if may_skip and not any(map(run.arms.differ, run.cases)):
            return ForkResult(lines=[_SKIPPED])

        expected = await session.estimate(tasks, load_scorers=options.dry_run)
        lines = [*preview(run, tasks, expected), *run.warnings]
        if not options.dry_run:
            session.progress.note("\n".join(lines))
        expected.check(config.budget, session.budget.spent)
        if options.dry_run:
            runners = [run.arms.candidate, *(pending.runner for task in tasks for pending in task.replays)]
            await session.get_ready(runners, expected.by_model)
            return ForkResult(lines=[*lines, "The run could start. No model was called."])

        await run.settle()
        return conclude(run, kind, profile, seconds=time.monotonic() - started)
