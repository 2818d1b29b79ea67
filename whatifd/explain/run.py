"""`whatifd explain`: from a run's report to its explanation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.base.usage import Usage
from whatifd.changes.split import SplitChange
from whatifd.config import Config
from whatifd.errors import WhatifdError
from whatifd.experiment.control import choose_control
from whatifd.experiment.features import OpenFeatures
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.session import Session
from whatifd.experiment.start import Forks, signature_of
from whatifd.explain.descriptions import what_broke
from whatifd.explain.estimate import preview
from whatifd.explain.inquiry import Inquiry
from whatifd.explain.kept import keep_explained
from whatifd.explain.records import Explanation, Group
from whatifd.explain.roles import explained_edits
from whatifd.explain.sameness import check_same
from whatifd.explain.summary import is_current, is_rest_clear, notes_of, summary_of
from whatifd.report.data import Spend
from whatifd.report.privacy import without_credentials
from whatifd.report.progress import Progress
from whatifd.report.result import BaseReport
from whatifd.store.project import Project


@dataclass(frozen=True, kw_only=True)
class ExplainOptions:
    """`spent` counts against the budget, and `if_changed` finds the base as that flag of `fork` does."""

    resume: bool = False
    dry_run: bool = False
    if_changed: bool = False
    spent: Usage = field(default_factory=Usage)
    report_paths: Sequence[Path] = ()
    progress: Progress = field(default_factory=lambda: Progress(None))


async def explain(
    config: Config, path: Path, report: BaseReport, options: ExplainOptions, features: OpenFeatures
) -> Explanation | list[str]:
    """With all its content, or the lines of a dry run. `report` was read from `path`.

    Raises `WhatifdError` where it cannot start.
    """
    if not report.traces:
        raise WhatifdError(
            f"The report of run {report.runtime.run_id} lists no traces, as under the minimal profile. "
            "Explain it where it was run, or use a fuller report."
        )
    project = Project(config, options.report_paths)
    choice = choose_control(config, project, find_base=options.if_changed)
    async with Session(
        config,
        project=project,
        identity=digest("explain", report.runtime.run_id),
        resume=options.resume,
        reuse_replays=not (config.control.mode == "baseline" and config.scorer.cache_mode == "auto"),
        progress=options.progress,
    ) as session:
        session.budget.charge(options.spent)
        of_forks = ForkOptions(resume=options.resume, dry_run=options.dry_run, progress=options.progress)
        forks = await Forks.open(session, choice, of_forks, features)
        run = forks.run(is_kept=False)
        check_same(report, SplitChange(run.arms, []).record(), run.runtime)
        run.begin()
        inquiry = Inquiry(forks, run, report)
        lines = await preview(inquiry, run)
        if options.dry_run:
            return [*lines, "No model was called."]
        options.progress.note("\n".join(lines))
        await inquiry.carry_out()
        groups = await what_broke(session, inquiry.broken_rows, inquiry.offers.reports)
        if not inquiry.stop:
            session.journal.finish(signature_of(config))
    found = without_credentials(_explanation(inquiry, groups, _spend(session.budget.spent, options.spent)))
    try:
        keep_explained(path, report.model_copy(update={"explanation": found}))
    except WhatifdError as error:  # It has been paid for, and can still be shown.
        options.progress.note(f"Warning: {error}")
    return found


def _explanation(inquiry: Inquiry, groups: list[Group], spend: Spend) -> Explanation:
    report, offers, stop = inquiry.offers.reports[0], inquiry.offers.made, inquiry.stop
    edits = explained_edits(
        inquiry.split,
        inquiry.commits,
        inquiry.replays,
        harm=inquiry.harm,
        good=inquiry.good,
        is_rest_clear=is_rest_clear(inquiry),
    )
    offer = offers[-1] if is_current(inquiry) else None
    return Explanation(
        run_id=report.runtime.run_id,
        verdict_state=report.verdict_state,
        summary=summary_of(inquiry, edits),
        edits=edits,
        groups=groups,
        offer=offer,
        blocked_offers=[each for each in offers if each is not offer],
        notes=list(notes_of(inquiry)),
        stopped=stop and f"{stop.cause} Once that is mended, run whatifd explain --resume.",
        search_replays=inquiry.replays.count,
        verdict_replays=inquiry.offers.replays,
        spend=spend,
    )


def _spend(total: Usage, before: Usage) -> Spend:
    return Spend(
        model_calls=total.model_calls - before.model_calls,
        input_tokens=total.input_tokens - before.input_tokens,
        output_tokens=total.output_tokens - before.output_tokens,
        cost_usd=total.cost_usd and round(total.cost_usd - (before.cost_usd or 0), 8),
        unseen=None,
    )
