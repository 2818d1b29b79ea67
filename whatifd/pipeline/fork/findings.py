"""What only the pipeline can see: whether the change was exercised, and what was not replayed as recorded."""

from collections import Counter
from collections.abc import Iterator, Sequence

from whatifd.pipeline.fork.evidence import replays_of
from whatifd.pipeline.fork.results import CaseResult
from whatifd.pipeline.fork.selection import Origin
from whatifd.pipeline.fork.work import Work
from whatifd.store.database import STALE_DAYS
from whatifd.store.project import MAX_BYTES, MAX_FILES
from whatifd.types.case import Case
from whatifd.types.report import ArmStats
from whatifd.types.verdict import Finding, Severity

NOT_EXERCISED = "change_not_exercised"


def differs(work: Work, case: Case) -> bool:
    return work.job(case, "control") != work.job(case, "candidate")


def arms_are_alike(work: Work, cases: Sequence[Case]) -> bool:
    """Whether both arms have the same code and the same requests."""
    same_code = work.control.mode != "ref" or not work.control.changed
    return work.control.is_replayed and same_code and not any(differs(work, case) for case in cases)


def exercise_findings(work: Work, results: Sequence[CaseResult]) -> Iterator[Finding]:
    cases, keys = [result.case for result in results], work.arms.changed_keys
    if arms_are_alike(work, cases):
        yield _finding(
            NOT_EXERCISED,
            "blocks_all",
            "Both arms had the same code and the same requests, so no change was tested.",
            "Set what is new under change, or run on a branch that edits the agent.",
        )
        return
    seen = [replay.keys_read for replay in replays_of(results, "candidate") if not replay.fault]
    read = {key for replay in replays_of(results, "candidate") for key in replay.keys_read or ()}
    if seen and None not in seen and (unread := [key for key in keys if key not in read]):
        names = ", ".join(f"config.{key}" for key in unread)
        tested_nothing = unread == keys and not (work.control.mode == "ref" and work.control.changed)
        yield _finding(
            NOT_EXERCISED,
            "blocks_all" if tested_nothing else "blocks_ship",
            f"The runner never read {names}, so that part of the change was not tested.",
            "Have the runner pass it to the agent, or take it out of change.",
        )
    elif work.config.target.kind == "exec" and keys and _outputs_are_identical(results):
        yield _finding(
            "outputs_identical",
            "degrades_trust",
            "Both arms gave the same output for every trace, and we cannot see what an exec runner reads.",
            "Check that the runner applies replay_config.",
        )
    if work.config.change.prompt_edits and (untouched := sum(not differs(work, case) for case in cases)):
        yield _finding(
            "change_partly_applied",
            "degrades_trust",
            f"The prompt edits changed nothing in {untouched:,} of the {len(cases):,} cases, which "
            "dilutes the effect.",
            "Narrow the cohort's filter to the traces that have that text.",
        )


def run_findings(work: Work, origin: Origin, arms: Sequence[ArmStats], traces: int) -> Iterator[Finding]:
    if work.control.note:
        yield _finding("base_has_no_runner", "info", work.control.note)
    if skipped := len(origin.unreplayable):
        yield _finding(
            "traces_not_replayable",
            "degrades_trust" if skipped > traces / 10 else "info",
            f"{skipped:,} sampled traces cannot be replayed, and others took their place: {origin.reasons}.",
            "The verdict does not cover traces like those. whatifd traces shows what each lacks.",
        )
    if substitutes := [text for stats in arms if (text := _not_recorded(stats))]:
        yield _finding(
            "tools_not_from_recording",
            "degrades_trust",
            f"Some tool calls had no recorded result: {'; '.join(substitutes)}.",
            "Where only an argument such as a timestamp differs, list it under "
            "target.tools.<tool>.ignore_args.",
        )
    if stale := work.counts["stale_hits"]:
        yield _finding(
            "cache_stale",
            "degrades_trust",
            f"{stale:,} stored results were over {STALE_DAYS} days old, and a hosted model may have "
            "drifted since.",
            "Run with --set scorer.cache_mode=refresh.",
        )
    if work.keys.is_blind:
        yield _finding(
            "project_too_large",
            "info",
            f"The project has over {MAX_FILES:,} files or {MAX_BYTES // 2**30} GB, so edits to it "
            "cannot be seen and "
            "results that depend on your code are not reused.",
            "Name the files that matter under target.watch and scorer.watch.",
        )


def limitations(work: Work, origin: Origin, results: Sequence[CaseResult]) -> Iterator[str]:
    config, mode = work.config, work.control.mode
    yield from origin.notes
    if mode == "builtin":
        yield "The builtin runner tests prompts, models and tool definitions. Your own code was not tested."
    elif mode == "ref":
        yield "Both arms shared the installed packages and the environment, so changes there were not tested."
    elif mode == "replay":
        yield "Both arms shared today's code, packages and environment, so edits to those were not tested."
    if config.target.fork == "step":
        yield "Each step was judged from the recorded path, so mistakes that build on each other do not show."
    if unrecorded := sum(result.case.recorded is None for result in results):
        yield f"{unrecorded:,} cases have no recorded output, so their control stands in for the recording."
    if work.counts["replay_hits"] and config.decision.max_latency_growth is not None:
        yield "Replays taken from the store keep the latency of the run that made them."


def _not_recorded(stats: ArmStats) -> str | None:
    tools: dict[str, Counter[str]] = {}
    for tool, counts in stats.tool_use.items():
        for how, times in counts.items():
            if how != "recorded":
                tools.setdefault(how, Counter())[tool] = times
    parts = [
        f"{t.total():,} {how} ({', '.join(name for name, _ in t.most_common(5))})" for how, t in tools.items()
    ]
    return f"in the {stats.arm} {', '.join(parts)}" if parts else None


def _outputs_are_identical(results: Sequence[CaseResult]) -> bool:
    return all(result.control[0].output == result.candidate[0].output for result in results)


def _finding(code: str, severity: Severity, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity=severity, message=message, fix=fix)
