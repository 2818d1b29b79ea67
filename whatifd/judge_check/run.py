"""`whatifd judge-check`: measuring the configured scorer, and storing the result."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from whatifd.base.event_loop import run_to_end
from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.contract import ReplayOutput
from whatifd.errors import RunStoppedError, SourceError, WhatifdError
from whatifd.experiment.session import Session
from whatifd.judge_check.audit import Audit, Labelled
from whatifd.judge_check.findings import stored_check
from whatifd.judge_check.labels import read_labels
from whatifd.judge_check.perturbations import NEEDED
from whatifd.judge_check.records import DAMAGE_VERSION, Disagreement, JudgeCheck
from whatifd.judge_check.store import save_check
from whatifd.replay.case import Case
from whatifd.replay.cases import cases_of
from whatifd.scoring.identity import scorer_fingerprints
from whatifd.scoring.metrics import uses_rubric
from whatifd.traces.adapters import open_sample
from whatifd.types.manifest import Fingerprints


class Checked(NamedTuple):
    """The check as stored, what it cost, and the labels that the judge did not match."""

    check: JudgeCheck
    spent: Usage
    disagreements: list[Disagreement]


def check_judge(
    config: Config,
    *,
    cases: int = 30,
    repeats: int = 3,
    labels: Path | None = None,
    label_scale: tuple[float, float] = (0, 1),
) -> Checked:
    """A check that cannot finish stores nothing."""
    fingerprints = scorer_fingerprints(config)
    last = stored_check(config, fingerprints)  # Fail on a damaged one before paying.
    labelled = read_labels(labels, config, label_scale) if labels else []
    chosen = _cases(config, cases)
    _refuse_over_budget(
        config, len(chosen) * (repeats + len(NEEDED) + 1) + sum(len(i.outputs) for i in labelled)
    )
    try:
        checked = run_to_end(_measure(config, chosen, repeats, labelled, fingerprints))
    except RunStoppedError as stop:
        if stop.code == "budget_exhausted":
            raise WhatifdError(
                "The check reached the config's budget. Raise that, or lower --cases."
            ) from None
        raise WhatifdError(str(stop).replace("whatifd fork --resume", "whatifd judge-check")) from None
    return checked._replace(check=save_check(config.folder, checked.check, last))


def _cases(config: Config, count: int) -> list[Case]:
    """Recorded outputs, or else expected answers. Up to a third are failures, for a spread of scores."""
    limits = {"limit": count, "max_limit": None}
    cohorts = {f"{name}_cohort": cohort.model_copy(update=limits) for name, cohort in config.cohorts.items()}
    sample = open_sample(config.model_copy(update={"selection": config.selection.model_copy(update=cohorts)}))
    traces = sample.take("failure", count // 3) if "failure" in config.cohorts else []
    traces += sample.take("baseline", count - len(traces))
    chosen = []
    for trace in traces:
        for case in cases_of(
            trace,
            turns="last" if config.source.turns == "last" else "one",
            fork=config.target.fork,
            seed=config.selection.seed,
        )[-1:]:
            output = case.recorded or ReplayOutput(trace.expected or "")
            if output.text.strip() or output.tool_spans:
                chosen.append(replace(case, recorded=output))
    if not chosen:
        raise SourceError(
            f"No selected trace in {sample.description} has a recorded or an expected answer, so there is "
            "nothing for the judge to score. Use traces that have outputs."
        )
    return chosen


def _refuse_over_budget(config: Config, outputs: int) -> None:
    calls, limit = outputs * sum(map(uses_rubric, config.scorer.all_metrics)), config.budget.max_model_calls
    if limit is not None and calls > limit:
        raise WhatifdError(
            f"The check needs up to {calls:,} judge calls, and budget.max_model_calls is {limit:,}. Raise "
            "that, or use fewer cases, repeats or labels."
        )


async def _measure(
    config: Config, cases: list[Case], repeats: int, labelled: list[Labelled], fingerprints: Fingerprints
) -> Checked:
    async with Session(config) as session:
        audit = Audit(
            session.scorer, config.scorer.all_metrics, config.decision, config.control.system_prompt
        )
        try:
            await session.scorer.start()
            (reliability, damage, length_bias), agreement = await asyncio.gather(
                audit.probe(cases, repeats), audit.agreement(labelled)
            )
        finally:
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
    if not reliability or reliability.changed.count < len(cases) / 2 or (labelled and not agreement):
        causes = "; ".join(f"{cause} ({times:,})" for cause, times in audit.faults.most_common(3))
        raise WhatifdError(f"The scorer gave too few scores to be measured: {causes}. Mend that first.")
    check = JudgeCheck(
        checked_at=datetime.now(UTC),
        judge=fingerprints.judge,
        rubric=fingerprints.rubric,
        confidence=config.decision.confidence,
        cases=len(cases),
        unscored=audit.faults.total(),
        reliability=reliability,
        damage=damage,
        damage_version=DAMAGE_VERSION,
        length_bias=length_bias,
        agreement=agreement,
    )
    return Checked(check, session.budget.spent, audit.disagreements)
