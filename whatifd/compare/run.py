"""`whatifd compare`: from a config with candidates to a choice."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from whatifd.api import features
from whatifd.base.event_loop import run_to_end
from whatifd.base.hashing import digest
from whatifd.compare.assemble import PRICE_ADVICE, Ending, assemble
from whatifd.compare.candidates import comparing, crossed
from whatifd.compare.entrant import Candidate
from whatifd.compare.preview import preview, unpriced_models
from whatifd.compare.race import Race
from whatifd.compare.result import CompareReport
from whatifd.config import Config, ConfigSource, load_config
from whatifd.config.load import with_settings
from whatifd.errors import ConfigError, RunStoppedError
from whatifd.experiment.conclude import may_resume
from whatifd.experiment.control import choose_control
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.session import Session
from whatifd.experiment.start import Forks, session_for, signature_of
from whatifd.store.project import Project


@dataclass(frozen=True, kw_only=True)
class CompareResult:
    """`report` has the run's profile, and `full` all content. A dry run has only `lines`.

    Call `delivered` once the report is safe. Until then `--resume` can make it again at no cost.
    """

    report: CompareReport | None = None
    full: CompareReport | None = None
    lines: Sequence[str] = ()
    delivered: Callable[[], None] = lambda: None


def run_comparison(
    config: ConfigSource,
    *,
    candidates: Mapping[str, Mapping[str, Any]] | None = None,
    models: Sequence[str] = (),
    prompts: Sequence[str] = (),
    choose: str | None = None,
    settle_all: bool = False,
    resume: bool = False,
    profile: str | None = None,
) -> CompareReport:
    """Race the candidates, and return the choice with a row for each. Works inside an event loop too.

    Args:
        config: A config file's path, a mapping of the same shape, or a loaded config.
        candidates: A `change` block for each name, in place of the config's.
        models, prompts: Or these, crossed. A prompt is a file's path or the text itself.
        choose: `cheapest`, `fastest` or `best`, in place of the config's.
        settle_all: Run every candidate to its verdict, as `--all`.
        resume: Take up this comparison's last run where it stopped.
        profile: In place of `reporting.profile`, as `--profile`.

    Raises:
        WhatifdError: No candidate could start. One that fails among others is a row of the report.
    """
    loaded = with_candidates(load_config(config), candidates, models, prompts, choose)
    result = run_to_end(compare(loaded, ForkOptions(resume=resume, profile=profile), settles_all=settle_all))
    assert result.report is not None  # Only a dry run has none.
    result.delivered()
    return result.report


def with_candidates(
    config: Config,
    candidates: Mapping[str, Mapping[str, Any]] | None,
    models: Sequence[str],
    prompts: Sequence[str],
    choose: str | None,
) -> Config:
    if isinstance(models, str) or isinstance(prompts, str) or (candidates and (models or prompts)):
        raise ConfigError("Give either candidates, or lists of models and prompts.")
    given = {
        "candidates": crossed(config, models, prompts) if models or prompts else candidates,
        "choose": choose,
    }
    return with_settings(config, {key: value for key, value in given.items() if value is not None})


async def compare(config: Config, options: ForkOptions, *, settles_all: bool = False) -> CompareResult:
    """Raises `WhatifdError` where no candidate can start."""
    started, profile = time.monotonic(), config.reporting.profile_for(options.profile)
    config = comparing(config)
    project = Project(config, options.report_paths)
    identity = digest(config.model_dump(include={"candidates"}))
    async with session_for(config, options, project, purpose=identity) as session:
        forks = await Forks.open(session, choose_control(config, project), options, features)
        candidates = _entered(forks, settles_all=settles_all)
        racing = [each.run for each in candidates if each.verdict is None]
        first = await session.estimate(racing[0].begin(), load_scorers=True)
        lines = list(preview(candidates, racing, first))
        first.check(config.budget, session.budget.spent)
        if options.dry_run:
            return CompareResult(
                lines=[*lines, *await _readiness(session, candidates), "No model was called."]
            )

        session.progress.note("\n".join(lines))
        race = Race(candidates, config.choose, config.decision, partial(_has_half_left, session))
        choice, stop = None, None
        try:
            choice = await race.run()
            if settles_all:
                choice = await race.settle_all()
        except RunStoppedError as error:
            stop = error
        for each in candidates:
            if each.has_looked:
                each.conclude()
        ending = Ending(
            race=race, choice=choice, stop=stop, run=racing[0], seconds=time.monotonic() - started
        )
        has_work_left = stop or any(
            each.run.stop or (each.report and may_resume(each.run, each.report))
            for each in candidates
            if each.has_run and each.verdict is not None
        )
        return CompareResult(
            report=assemble(ending, profile),
            full=assemble(ending, "forensic"),
            delivered=(lambda: None)
            if has_work_left
            else partial(session.journal.finish, signature_of(config)),
        )


def _entered(forks: Forks, *, settles_all: bool) -> list[Candidate]:
    """Those that cannot run, or cannot be the choice, have their verdict already."""
    config, running = forks.session.config, list[str]()
    candidates = [
        Candidate(name, config.model_copy(update={"change": change}), running)
        for name, change in config.candidates.items()
    ]
    # A runner of the user's may report its own cost.
    needs_price = config.choose == "cheapest" and not (settles_all or config.target.runs_users_code)
    for number, each in enumerate(candidates, 1):
        each.enter(forks, "candidate" if number == 1 else f"candidate-{number}")
        is_checked = each.verdict is None and (needs_price or config.budget.max_usd)
        if is_checked and (models := ", ".join(unpriced_models(each.run))):
            each.withdraw("no_price", f"The price of {models} is unknown. {PRICE_ADVICE}")
    if all(each.verdict for each in candidates):
        raise ConfigError("\n".join(["No candidate can run.", *(f"{c.name}: {c.cause}" for c in candidates)]))
    return candidates


async def _readiness(session: Session, candidates: Sequence[Candidate]) -> list[str]:
    """Which candidates lack a key or cannot be loaded. Raises if all do."""
    problems, racing = [], [each for each in candidates if each.verdict is None]
    for each in racing:
        tasks = each.run.begin()
        runners = [each.run.arms.candidate, *(pending.runner for task in tasks for pending in task.replays)]
        try:
            await session.get_ready(runners, (await session.estimate(tasks)).by_model)
        except (ConfigError, RunStoppedError) as error:
            problems.append(f"{each.name} could not start. {error}")
        await session.discard(each.run.arms.candidate.variant.name)
    if len(problems) == len(racing):
        raise ConfigError("\n".join(problems))
    return [f"Warning: {problem}" for problem in problems]


def _has_half_left(session: Session) -> bool:
    """The other half is kept for the choice's own verdict."""
    limits, spent = session.config.budget, session.budget.spent
    pairs = ((spent.model_calls, limits.max_model_calls), (spent.cost_usd or 0, limits.max_usd))
    return all(limit is None or 2 * used < limit for used, limit in pairs)
