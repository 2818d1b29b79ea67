"""Whether the change ran, and what of it the run could not test."""

from collections.abc import Iterator, Sequence

from whatifd.pipeline.fork.evidence import replays_of
from whatifd.pipeline.fork.results import CaseResult
from whatifd.pipeline.fork.work import Work
from whatifd.types.case import Case
from whatifd.types.methodology import ControlMethod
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
    if work.control.note:
        yield _finding("base_has_no_runner", "info", work.control.note)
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


def control_method(work: Work, results: Sequence[CaseResult]) -> ControlMethod:
    unknown = {key for r in results if r.case.recorded for key in work.arms.unknown_keys(r.case)}
    return work.control.method(
        unknown_keys=sorted(unknown), model=work.config.control.model, repeats=work.config.target.repeats
    )


def control_limitations(work: Work) -> Iterator[str]:
    mode = work.control.mode
    if mode == "builtin":
        yield "The builtin runner tests prompts, models and tool definitions. Your own code was not tested."
    elif mode == "ref":
        yield "Both arms shared the installed packages and the environment, so changes there were not tested."
    elif mode == "replay":
        yield "Both arms shared today's code, packages and environment, so edits to those were not tested."


def _outputs_are_identical(results: Sequence[CaseResult]) -> bool:
    return all(result.control[0].output == result.candidate[0].output for result in results)


def _finding(code: str, severity: Severity, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity=severity, message=message, fix=fix)
