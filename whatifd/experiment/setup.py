"""Everything up to the first replay. Slow starts are begun early, so that they overlap."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from whatifd import git
from whatifd.base.credentials import credentials
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.engines.choice import open_engine
from whatifd.engines.protocol import Engine
from whatifd.experiment.control import Control, base_prompt, start_at_base
from whatifd.experiment.keys import Keys, run_identity
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.replayer import Replayer
from whatifd.experiment.selection import Selection
from whatifd.experiment.work import Work
from whatifd.history.control import BaselineControl
from whatifd.history.line import Line, open_history
from whatifd.models.budget import Budget
from whatifd.models.gateway import Gateway
from whatifd.replay.arms import Arms, check_builtin_settings
from whatifd.replay.case import Case
from whatifd.scoring.identity import scorer_fingerprints
from whatifd.scoring.metrics import uses_rubric
from whatifd.scoring.scorer import Scorer
from whatifd.store.database import Database
from whatifd.store.journal import Journal
from whatifd.store.project import Project
from whatifd.types.manifest import RunManifest

if TYPE_CHECKING:
    from whatifd.impact.run import Assessor


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`signature` is a quick guess at sameness. It decides only what to load early, never what to reuse."""

    work: Work
    engine: Engine
    selection: Selection
    history: Line
    runtime: RunManifest
    assessor: "Assessor | None"
    signature: str


async def set_up(
    config: Config, options: ForkOptions, project: Project, control: Control, cleanup: AsyncExitStack
) -> Setup:
    if config.target.kind == "builtin":
        check_builtin_settings(config)
    journal = _open_journal(config, options, cleanup)
    engine = open_engine(config)
    cleanup.push_async_callback(engine.close)
    budget = Budget(**config.budget.model_dump())
    gateway = Gateway(engine.transport, budget)
    replayer = Replayer(config, engine, gateway)
    cleanup.push_async_callback(replayer.close)

    signature = _signature(config)
    is_cold = journal.last_finished != signature or not journal.reads
    await _start_early(config, control, engine, replayer, cleanup, is_cold=is_cold)
    if control.mode == "ref":
        control = await start_at_base(config, control, replayer, cleanup)

    runtime = _manifest(config)
    history = open_history(config, runtime)
    baseline = None
    if control.mode == "baseline" and history.baseline:
        control = replace(control, ref=history.baseline.run_id)
        baseline = BaselineControl(config, history, history.baseline.run_id)
    work = Work(
        config=config,
        arms=Arms(config, managed_prompt=_managed_prompt(config), base_prompt=base_prompt(config, control)),
        control=control,
        baseline=baseline,
        keys=Keys(config, project, control),
        journal=journal,
        budget=budget,
        replayer=replayer,
        scorer=Scorer(config, gateway, engine.raters),
    )

    def check(case: Case) -> object:
        return work.job(case, "candidate"), control.is_replayed and work.job(case, "control")

    assessor = _assessor(config)
    selection = Selection(config, options, journal, check, assessor)
    return Setup(
        work=work,
        engine=engine,
        selection=selection,
        history=history,
        runtime=runtime,
        assessor=assessor,
        signature=signature,
    )


def _open_journal(config: Config, options: ForkOptions, cleanup: AsyncExitStack) -> Journal:
    database = Database(config.folder, options.progress.note)
    cleanup.callback(database.close)
    journal = Journal(
        database,
        digest(run_identity(config), options.from_report, options.trace_ids),
        mode=config.scorer.cache_mode,
        max_age_days=config.trust_floor.max_cache_age_days,
        resume=options.resume,
        secrets=credentials(),
    )
    if options.resume and not journal.is_resumed:
        options.progress.note("There is no unfinished run of this config to resume, so a new one starts.")
    if journal.last_finished and not (journal.is_resumed or options.dry_run):
        journal.register()  # Should this run fail early, --resume must not take up the one before.
    return journal


async def _start_early(
    config: Config,
    control: Control,
    engine: Engine,
    replayer: Replayer,
    cleanup: AsyncExitStack,
    *,
    is_cold: bool,
) -> None:
    is_builtin = config.target.kind == "builtin"
    runs_anew = is_cold or not (is_builtin or config.target.watch)
    asks_judge = (
        any(map(uses_rubric, config.scorer.all_metrics)) or "judge_model_id" in config.scorer.model_fields_set
    )
    if runs_anew and (asks_judge or is_builtin):
        engine.transport.warm(config.scorer.judge_model)
    arms = ["candidate"] * runs_anew + ["control"] * (runs_anew and control.mode == "replay")
    for arm in () if is_builtin else arms:
        starting = asyncio.ensure_future(replayer.open(arm).start())
        # A failure is raised again where the runner is needed.
        starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        cleanup.callback(starting.cancel)
    for _ in range(3):  # Let those starts get as far as their processes.
        await asyncio.sleep(0)


def _signature(config: Config) -> str:
    files = filter(None, (config.change.system_prompt_file, config.change.tools_file))
    return digest(config.model_dump(), [file.stat().st_mtime_ns for file in files])


def _manifest(config: Config) -> RunManifest:
    path, here = config.path, Path.cwd()
    return RunManifest(
        experiment_shape=config.experiment_shape,
        experiment=config.experiment,
        seed=config.selection.seed,
        config_path=path and (path.relative_to(here) if path.is_relative_to(here) else path).as_posix(),
        runner=config.target.runner,
        branch=git.current_branch(config.folder),
        commit=git.head_commit(config.folder),
        fingerprints=scorer_fingerprints(config),
    )


def _managed_prompt(config: Config) -> str | None:
    if not config.change.langfuse_prompt:
        return None
    from whatifd.traces.live.langfuse.prompts import managed_prompt

    return managed_prompt(config.change.langfuse_prompt)


def _assessor(config: Config) -> "Assessor | None":
    if not config.impact:
        return None
    from whatifd.impact.run import open_impact

    return open_impact(config)
