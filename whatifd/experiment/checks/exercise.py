"""Whether the change ran, whether the control lacked it, and what the run could not test."""

import json
from collections.abc import Iterator, Sequence

from whatifd import git
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.applied import NOT_EXERCISED, key_findings
from whatifd.experiment.checks.effects import observe, relayed_tools
from whatifd.experiment.edits.coverage import TOOL_LOOP, Coverage, coverage_of
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.replay.case import Case
from whatifd.types.methodology import ControlMethod
from whatifd.verdict.records import Finding, Severity

_MOST_NAMES = 8


def exercise_findings(arms: Arms, results: Sequence[Pair]) -> Iterator[Finding]:
    if arms.choice.lacks_runner:
        message = "The base commit has no such runner, so it could not be the control."
        yield _finding("base_has_no_runner", "info", message)
    if arms.are_alike([result.case for result in results]):
        yield _finding(
            NOT_EXERCISED,
            "blocks_all",
            "Both arms had the same code and the same requests, so no change was tested.",
            "Set what is new under change, or run on a branch that edits the agent.",
        )
        return
    if any(not replay.fault for replay in replays_of(results, "candidate")):
        coverage = _coverage(arms, results)
        yield from key_findings(arms, results, code_ran=bool(coverage.ran))
        yield from _edit_findings(arms, results, coverage)
        yield from _shared_edits(arms, coverage)
    if tools := relayed_tools(results):
        message = (
            f"The recording answered {_listed(tools)}, and the agent saw only the model's final reply. Those "
            "tools, the code that handles their results and the limits of the tool loop did not run."
        )
        yield _finding("tools_not_run", "info", message)


def has_no_edit(arms: Arms, cases: Sequence[Case]) -> bool:
    """Whether it is plain before any replay that neither the agent nor its settings were edited."""
    control, edits = arms.choice, arms.choice.edits
    is_compared = control.mode == "ref" or (control.mode == "recorded" and not control.is_named)
    if not (is_compared and edits and edits.base) or arms.config.control.python or edits.are_only_tests:
        return False
    return all(map(edits.is_aside, edits.files)) and not (edits.may_matter() or any(map(arms.differ, cases)))


def control_method(arms: Arms, results: Sequence[Pair]) -> ControlMethod:
    coverage = _coverage(arms, results)
    unknown = {key for r in results if r.case.recorded for key in arms.original.unknown_keys(r.case)}
    # The base's defaults lack the change only if the change came after the base.
    is_older = arms.choice.mode == "ref" and (
        coverage.ran or _prompt_is_edited(arms) or git.in_pull_request()
    )
    return arms.choice.method(
        unknown_keys=[] if is_older else sorted(unknown),
        model=arms.original.model,
        repeats=arms.config.target.repeats,
        holds_edits=any(_shared_edits(arms, coverage)),
        unsent=arms.unsent(result.case for result in results),
    )


def control_limitations(arms: Arms) -> Iterator[str]:
    mode, shared = arms.choice.mode, ["the environment"]
    if mode == "builtin":
        yield "The builtin runner tests prompts, models and tool definitions. Your own code was not tested."
    elif mode in ("ref", "replay"):
        if not arms.config.control.python:
            shared.append("the installed packages")
        if mode == "replay":
            shared.append("today's code")
        yield f"Both arms shared {' and '.join(shared)}, so changes there were not tested."


def _edit_findings(arms: Arms, results: Sequence[Pair], coverage: Coverage) -> Iterator[Finding]:
    control, edits = arms.choice, arms.choice.edits
    if edits is None:
        return
    untested, has_packages = list(coverage.untested), bool(edits.packages or arms.config.control.python)
    if not arms.config.target.runs_users_code:
        untested += edits.packages
    elif stale := edits.packages_not_installed:
        untested += [f"the new version of {name} (the old one is installed)" for name in stale]
        has_packages = False
    is_tested = coverage.ran or has_packages or any(arms.differ(result.case) for result in results)
    if not arms.config.target.runs_users_code:
        fix = (
            "The builtin runner runs none of your code. To test it, name your own runner under target.runner."
        )
    elif edits.packages_not_installed:
        fix = "Install this checkout's packages, and run again."
    else:
        fix = _way_through(coverage, [*coverage.unrun, *coverage.unproved, *coverage.unbuilt] or untested)
    # Against earlier outputs, a run with no edits still asks whether the agent has drifted.
    is_idle = coverage.inert or coverage.waived or edits.are_only_tests
    needs_an_edit = control.mode == "ref" and not is_idle
    missed = [*coverage.unrun, *coverage.unproved, *untested]
    if coverage.unreached:
        message = (
            "No request shows these edits, and no replay was seen to run their lines, in a program that "
            f"cannot be watched: {_listed(coverage.unreached)}."
        )
        yield _finding(NOT_EXERCISED, "blocks_ship", message, _way_through(coverage, coverage.unreached))
    if coverage.unbuilt:
        message = (
            "No request shows these edits, and the agent runs without their files, so it may be an old "
            f"build: {_listed(coverage.unbuilt)}."
        )
        yield _finding(NOT_EXERCISED, "blocks_ship", message, _way_through(coverage, coverage.unbuilt))
    elif (
        not (is_tested or coverage.unreached)
        and arms.config.target.runs_users_code
        and (missed or needs_an_edit)
    ):
        names = _listed(missed or coverage.stray or ["no file of the agent"])
        if not missed:
            fix = "Set what is new under change, or skip such runs with --if-changed and target.watch."
        cause = "No request shows" if coverage.unproved else "No replay ran or read"
        message = f"{cause} what was edited, so no change was tested: {names}."
        yield _finding(NOT_EXERCISED, "blocks_ship", message, fix)
        return
    if coverage.unrun:
        message = f"Production can run these edits, but no replay did: {_listed(coverage.unrun)}."
        yield _finding(NOT_EXERCISED, "blocks_ship", message, _way_through(coverage, coverage.unrun))
    if coverage.unproved:
        message = (
            "No request shows these edits, so they may serve only tools that did not run: "
            f"{_listed(coverage.unproved)}."
        )
        yield _finding(NOT_EXERCISED, "blocks_ship", message, _way_through(coverage, coverage.unproved))
    if uncovered := [*untested, *coverage.waived]:
        message = (
            f"The verdict does not cover these edits, which no replay ran or read: {_listed(uncovered)}."
        )
        advice = fix.partition("\n")[0] if untested else None
        yield _finding("edits_not_exercised", "degrades_trust", message, advice)


def _way_through(coverage: Coverage, names: Sequence[str]) -> str:
    entries = [coverage.entries[name] for name in names]
    if not set(names).isdisjoint(coverage.unbuilt):
        step = "Have the command under target.runner build what it runs, from the folder that it starts in."
    elif not set(names).isdisjoint(coverage.unreached):
        step = "Select traces that reach it, and give each branch a block with lines of its own."
    elif coverage.dormant.issuperset(names):
        step = "It counts only under an error, or in another environment. If it is a slip, undo it."
    else:
        step = (
            "Select traces that reach it. If it is a tool that is safe to run, give that run: true under "
            "target.tools."
        )
    if any(name.startswith(TOOL_LOOP) for name in names):
        step += " A Python tool loop runs on recorded results if its tools are marked @whatifd.replayable."
    return (
        f"{step} If your own tests cover it, say so under target.tested_elsewhere.\n"
        f"target:\n  tested_elsewhere: {json.dumps(entries, ensure_ascii=False)}"
    )


def _shared_edits(arms: Arms, coverage: Coverage) -> Iterator[Finding]:
    """Edits that a replayed control has too, so that their harm would look like no change."""
    control, edits, target = arms.choice, arms.choice.edits, arms.config.target
    if control.mode not in ("ref", "replay"):
        return

    def shares(cause: str, fix: str) -> Finding:
        message = f"{cause}, so the control is unverified and Ship also needs a pass against the recordings."
        return _finding("control_shares_edits", "degrades_trust", message, fix)

    if edits is None:
        yield shares(
            "The pull request's base was not found, and both arms ran today's code",
            "Fetch the whole history (git fetch --unshallow; in GitHub Actions, fetch-depth: 0).",
        )
        return
    loaded = [*coverage.ran, *coverage.unproved, *coverage.unbuilt, *coverage.unreached, *coverage.inert]
    if control.mode == "replay" and (loaded or control.lacks_runner):
        yield shares(
            f"Both arms ran today's code, with {_listed(loaded or ['a runner that the base lacks'])}",
            "Commit the runner without the change, and name that commit.\ncontrol:\n  ref: <commit>"
            if control.lacks_runner
            else "Run the base commit as the control.\ncontrol:\n  mode: ref",
        )
    if edits.packages and not arms.config.control.python:
        yield shares(
            f"Both arms had the same installed packages, though {_listed(edits.packages)} changed",
            "Install the base commit's packages in another environment, and name it.\n"
            "control:\n  python: ../base-venv/bin/python"
            if target.kind == "python"
            else "Test the change of packages by itself, apart from other edits.",
        )


def _coverage(arms: Arms, results: Sequence[Pair]) -> Coverage:
    if not (arms.choice.edits and arms.choice.edits.files):
        return Coverage()
    return coverage_of(arms.choice.edits, observe(arms, results), arms.config.target)


def _prompt_is_edited(arms: Arms) -> bool:
    return arms.config.change.system_prompt_file in (arms.choice.changed or ())


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _finding(code: str, severity: Severity, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity=severity, message=message, fix=fix)
