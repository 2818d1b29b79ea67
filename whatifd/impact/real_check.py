"""`--behavioral-check real`: replaying traces under the earlier manifest and the new one."""

import time
from collections import Counter
from dataclasses import fields, replace

from whatifd import git
from whatifd.base.event_loop import run_to_end
from whatifd.config import Config
from whatifd.errors import RunStoppedError, SourceError, WhatifdError
from whatifd.experiment.change import candidate_of
from whatifd.experiment.conclude import conclude
from whatifd.experiment.control import Control, choose_control, mode_without_ref
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.features import Contribution, Ending, Feature, OpenFeatures
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.preview import growth_of
from whatifd.experiment.session import Session
from whatifd.experiment.start import Forks
from whatifd.impact.candidate import manifest_candidate
from whatifd.impact.feature import high_impact_findings
from whatifd.impact.groups import GroupRun, GroupSelection
from whatifd.impact.records import BehavioralCheck, ImpactReport
from whatifd.impact.run import ImpactRun
from whatifd.impact.tally import MODEL_SWAP
from whatifd.report.progress import Progress
from whatifd.report.result import BaseReport
from whatifd.store.project import Project

_NONE_AFFECTED = BehavioralCheck(mode="mock", traces=0, share_of_traffic=0, model_calls=0, cost_usd=0)


def with_real_check(
    source: ImpactRun,
    impact: ImpactReport,
    *,
    features: OpenFeatures,
    window_days: float | None,
    progress: Progress,
) -> ImpactReport:
    """The report with the replay's verdict, if anything changed. A replay that is stopped raises."""
    if not impact.changes:
        return impact
    if not impact.traces_read or (impact.behavioral_check and not impact.behavioral_check.traces):
        raise SourceError("No affected trace can be replayed. Run whatifd traces to see why.")
    try:
        report = run_to_end(_replay(source, impact, features, window_days, progress))
    except RunStoppedError as stop:
        raise WhatifdError(f"The replay stopped. {stop.cause} {stop.fix}") from None
    found = {
        "mode": "real",
        "verdict_state": report.verdict_state,
        "summary": report.summary,
        "run_id": report.runtime.run_id,
        "replayed": dict(Counter({row.trace_id: row.cohort for row in report.traces}.values())),
    }
    check = (impact.behavioral_check or _NONE_AFFECTED).model_copy(update=found)
    notes = [note for note in impact.notes if note != MODEL_SWAP]
    return impact.model_copy(update={"behavioral_check": check, "notes": notes})


async def _replay(
    source: ImpactRun,
    impact: ImpactReport,
    features: OpenFeatures,
    window_days: float | None,
    progress: Progress,
) -> BaseReport:
    config, diff, started = source.config, source.assessor.diff, time.monotonic()
    candidate, project, name = candidate_of(config), Project(config), f"{config.experiment}.affected"
    if not config.target.runs_users_code:
        candidate = manifest_candidate(diff.earlier, diff.candidate, impact.changes, candidate)
    choice = _control(config, project, at_ref=impact.baseline.source == "ref")

    async with Session(config, project=project, identity=name, progress=progress) as session:
        options = ForkOptions(candidate=candidate, progress=progress)
        base = (await Forks.open(session, choice, options, features)).run(candidate)
        base.selection = GroupSelection(base, source.assessor, source.scope.traces(window_days))
        base.features = [*base.features, _HighImpact(impact)]
        base.runtime = base.runtime.model_copy(update={"experiment": name})
        run = GroupRun(**{field.name: getattr(base, field.name) for field in fields(base) if field.init})

        expected = await session.estimate(run.begin())
        sizes = (
            f"Traces, {group}: {plan.sizes[0]:,}{growth_of(plan)}" for group, plan in run.looks.plans.items()
        )
        progress.note("\n".join([*sizes, f"Estimate for the first look: {expected}", *run.warnings]))
        expected.check(config.budget, session.budget.spent)
        await run.settle()
        if run.stop:
            raise run.stop
        result = conclude(run, BaseReport, "default", seconds=time.monotonic() - started)
    result.delivered()
    assert result.report
    return result.report


def _control(config: Config, project: Project, *, at_ref: bool) -> Control:
    """As for a fork, but a user's runner is run at the git ref that the earlier manifest was read from."""
    choice, is_users = choose_control(config, project), config.target.runs_users_code
    if choice.mode == "baseline":  # A baseline run holds other traces.
        return replace(choice, mode=mode_without_ref(config) if is_users else "builtin", is_named=False)
    is_free = config.control.mode in ("auto", "ref") and not config.control.ref
    if not (at_ref and is_free and is_users and config.impact):
        return choice
    base = git.base_commit(config.folder, config.impact.baseline)
    assert base
    changed = list(filter(project.is_code, git.changed_files(config.folder, base)))
    return Control(
        mode="ref", is_named=True, ref=base, changed=changed, edits=CodeEdits(config, base, changed)
    )


class _HighImpact(Feature):
    def __init__(self, impact: ImpactReport) -> None:
        self._impact = impact

    def contribute(self, ending: Ending) -> Contribution:
        is_sampled = self._impact.counts.high >= self._impact.counts.medium
        return Contribution(findings=list(high_impact_findings(self._impact, is_sampled=is_sampled)))
