"""Everything up to the first look. Slow starts are begun early, so that they overlap."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.experiment.arms import Arms
from whatifd.experiment.change import candidate_of
from whatifd.experiment.control import Control, mode_without_ref
from whatifd.experiment.edits.timeouts import may_set_a_timeout
from whatifd.experiment.edits.wrapping import pair_arms
from whatifd.experiment.failed_turns import RescueRun
from whatifd.experiment.features import OpenFeatures
from whatifd.experiment.fixed_set import FixedSetRun
from whatifd.experiment.held_out import HeldOutSelection
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.own_code import control_for
from whatifd.experiment.run import Run
from whatifd.experiment.session import Session
from whatifd.models.launch import end_spare
from whatifd.replay.code import Code
from whatifd.replay.runners.workers import RunnerAbsentError
from whatifd.replay.variant import Variant
from whatifd.scoring.identity import scorer_fingerprints
from whatifd.scoring.metrics import uses_rubric
from whatifd.store.project import Project
from whatifd.traces.adapters import open_sample
from whatifd.traces.sample import Sample
from whatifd.types.manifest import RunManifest


def session_for(config: Config, options: ForkOptions, project: Project, *, purpose: str = "") -> Session:
    """The session of the last run that this one would resume, or a new one. A fork has no `purpose`."""
    filters = {name: cohort.filter for name, cohort in config.cohorts.items()}
    chosen = config.model_dump(include={"source": True, "change": True, "selection": {"seed", "score_name"}})
    if not config.source.fixed_set:  # A stored run's identity may not know the key.
        del chosen["source"]["fixed_set"]
    # Limits and reporting may differ between a run and the one that resumes it.
    experiment = digest(config.experiment, config.target.runner, chosen, filters)
    return Session(
        config,
        project=project,
        identity=digest(experiment, options.from_report, options.trace_ids) + purpose,
        resume=options.resume,
        reuse_replays=not (config.control.mode == "baseline" and config.scorer.cache_mode == "auto"),
        progress=options.progress,
    )


@dataclass(frozen=True, kw_only=True)
class Forks:
    """One control in a session, against which any number of candidates get a whole verdict.

    They share its checkout and replays, and the recordings' scores. Settle one run at a time.
    """

    session: Session
    options: ForkOptions
    features: OpenFeatures
    choice: Control
    control_code: Code
    _samples: dict[str, Sample] = field(default_factory=dict)

    @classmethod
    async def open(
        cls, session: Session, choice: Control, options: ForkOptions, features: OpenFeatures
    ) -> Self:
        config, journal = session.config, session.journal
        if options.resume and not journal.is_resumed:
            session.progress.note("There is no unfinished run of this config to resume, so a new one starts.")
        if journal.last_finished and not (journal.is_resumed or options.dry_run):
            journal.register()  # Should this run fail early, --resume must not take up the one before.
        code = Code(python=config.control.python)
        is_cold = journal.last_finished != signature_of(config) or not journal.reads
        await _start_early(session, choice, code, is_cold=is_cold)
        end_spare()
        if choice.mode == "ref":
            choice, code = await _start_at_base(session, choice)
        return cls(session=session, options=options, features=features, choice=choice, control_code=code)

    def arms(self, candidate: Variant, config: Config | None = None) -> Arms:
        """The candidate beside the control. No trace is read."""
        session, original = self.session, candidate.original
        config = config or session.config
        choice = control_for(candidate.code, self.choice, config)
        if original.system_prompt is None:
            original = replace(original, system_prompt=_base_prompt(config, self.choice))
        candidate = replace(candidate, is_paced=may_set_a_timeout(candidate.edits, choice.edits))
        variants = [
            replace(candidate, original=original, stored_as=candidate.stored_as or "candidate"),
            Variant("control", self.control_code, original=original),
        ]
        changed, control = map(session.runner, session.admit(variants))
        return Arms(config=config, choice=choice, control=control, candidate=changed)

    def run(
        self,
        candidate: Variant | None = None,
        *,
        config: Config | None = None,
        leave_out: Collection[str] = (),
        is_kept: bool = True,
    ) -> Run:
        """A run that has spent nothing yet. Call its `settle`, and then `conclude`.

        Args:
            candidate: By default the one that the config describes.
            config: The session's, with another `change`, `decision` or size of cohort.
            leave_out: The ids of traces that the sample may not hold.
            is_kept: Whether it joins the history and the kept reports, and ends what `--resume` takes up.
        """
        session, config = self.session, config or self.session.config
        runtime = _manifest(config)
        opened = self.features(config, runtime)
        arms = self.arms(candidate or candidate_of(config), config)
        earlier_scores = next(filter(None, (feature.earlier_scores for feature in opened)), None)
        if earlier_scores:
            arms = replace(arms, choice=replace(arms.choice, ref=earlier_scores.run_id))
        affected = next(filter(None, (feature.affected for feature in opened)), None)
        selection = HeldOutSelection(config, self.options, session.journal, arms, affected, self._sample)
        selection.left_out = frozenset(leave_out)
        return (FixedSetRun if config.source.fixed_set else RescueRun)(
            session=session,
            options=self.options,
            arms=arms,
            selection=selection,
            features=opened,
            earlier_scores=earlier_scores,
            runtime=runtime,
            signature=signature_of(session.config),
            is_kept=is_kept,
        )

    def _sample(self, config: Config, **options: Any) -> Sample:
        """The source is read once, so that every candidate gets the same traces, even from a live one."""
        key = digest(config.model_dump(include={"source", "selection", "experiment_shape"}))
        if key not in self._samples:
            self._samples[key] = open_sample(config, **options)
        return self._samples[key]


async def _start_early(session: Session, choice: Control, code: Code, *, is_cold: bool) -> None:
    """Imports then overlap the reading of the source. An unchanged re-run needs none."""
    config = session.config
    scorer, is_users = config.scorer, config.target.runs_users_code
    if not (is_cold or (is_users and not config.target.watch)):
        return
    asks_judge = any(map(uses_rubric, scorer.all_metrics)) or "judge_model_id" in scorer.model_fields_set
    if asks_judge or not is_users:
        session.warm(scorer.judge_model)
    variants = [Variant("candidate"), *([Variant("control", code)] if choice.mode == "replay" else ())]
    for variant in variants:
        starting = asyncio.ensure_future(session.runner(variant).start())
        # A failure is raised again where the runner is needed.
        starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        session.cleanup.callback(starting.cancel)
    for _ in range(3):  # Let those starts get as far as their processes.
        await asyncio.sleep(0)


def signature_of(config: Config) -> str:
    """A quick guess at sameness. It decides only what to load early, never what to reuse."""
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


async def _start_at_base(session: Session, control: Control) -> tuple[Control, Code]:
    """Start the base commit's runner, or move on to the next mode where the base has none."""
    assert control.ref is not None
    config = session.config
    checkout = session.cleanup.enter_context(git.checkout(config.folder, control.ref))
    unpaired = pair_arms(config, checkout, control.changed or ())
    fingerprint = digest(git.tree_of(config.folder, control.ref), unpaired.wrapped if unpaired else ())
    code = Code(checkout=checkout, python=config.control.python, fingerprint=fingerprint)
    try:
        await session.runner(Variant("control", code)).start()
    except RunnerAbsentError:
        if control.is_named:
            raise
        await session.discard("control")
        return replace(control, mode=mode_without_ref(config), ref=None, lacks_runner=True), Code(
            python=code.python
        )
    return replace(control, unpaired_tools=unpaired), code


def _base_prompt(config: Config, control: Control) -> str | None:
    """What `change.system_prompt_file` held at the base commit, if the change edits that file."""
    file = config.change.system_prompt_file
    if config.change in config.candidates.values():  # An earlier draft of a candidate was never production.
        return None
    if not (file and control.mode == "ref" and control.ref and file in (control.changed or ())):
        return None
    content = git.read_at(config.folder, control.ref, file)
    return None if content is None else content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
