"""What was not replayed as recorded, and the state of the store."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from whatifd.base.usage import Served
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.exercise import control_limitations
from whatifd.experiment.results import Pair
from whatifd.experiment.session import Session
from whatifd.store.database import STALE_DAYS
from whatifd.store.project import MAX_BYTES, MAX_FILES
from whatifd.verdict.observed import ArmStats
from whatifd.verdict.records import Finding, Severity


def run_findings(session: Session, arms: Sequence[ArmStats]) -> Iterator[Finding]:
    if substitutes := _calls_served(arms, ["missed", "live", "simulated", "fixed"]):
        yield _finding(
            "tools_not_from_recording",
            "degrades_trust",
            f"Some tool calls had no recorded result: {substitutes}.",
            "Where only an argument such as a timestamp differs, list it under "
            "target.tools.<tool>.ignore_args.",
        )
    if repeats := _calls_served(arms, ["repeated"]):
        yield _finding(
            "tool_results_reused",
            "degrades_trust",
            f"Some tool calls were made more often than recorded, and got the same result again: {repeats}.",
            "In production each of those calls runs. Check that the agent needs them.",
        )
    if stale := session.store.counts["stale_hits"]:
        yield _finding(
            "cache_stale",
            "degrades_trust",
            f"{stale:,} stored results were over {STALE_DAYS} days old, and a hosted model may have "
            "drifted since.",
            "Run with --set scorer.cache_mode=refresh.",
        )
    if session.keys.is_blind:
        yield _finding(
            "project_too_large",
            "info",
            f"The project has over {MAX_FILES:,} files or {MAX_BYTES // 2**30} GB, so edits to it "
            "cannot be seen and "
            "results that depend on your code are not reused.",
            "Name the files that matter under target.watch and scorer.watch.",
        )


def limitations(session: Session, arms: Arms, results: Sequence[Pair]) -> Iterator[str]:
    config = arms.config
    yield from control_limitations(arms)
    if config.target.fork == "step":
        yield "Each step was judged from the recorded path, so mistakes that build on each other do not show."
    if config.target.fork == "conversation":
        user = config.target.user_model or config.scorer.judge_model
        yield (
            f"Whole conversations were scored. Wherever the agent left the recording, {user} played the "
            "user, "
            "and real users may have answered otherwise."
        )
    if rechecks := sum(len(attempts) for result in results for attempts in result.again.values()):
        yield (
            f"{rechecks:,} more replays checked cases that lacked a score, whose control fell below its "
            "recording, or that fell where the change reached only some. They could block a Ship, and are "
            "not among the traces' results."
        )
    if config.control.accept_gap:
        yield "control.accept_gap is set, so harm could hide in cases where the control fails too."
    if unrecorded := sum(result.case.recorded is None for result in results):
        yield f"{unrecorded:,} cases have no recorded output, so their control stands in for the recording."
    if session.store.counts["replay_hits"] and config.decision.max_latency_growth is not None:
        yield "Replays taken from the store keep the latency of the run that made them."


def _calls_served(arms: Sequence[ArmStats], ways: Collection[Served]) -> str:
    return "; ".join(text for stats in arms if (text := _served_in(stats, ways)))


def _served_in(stats: ArmStats, ways: Collection[Served]) -> str | None:
    tools: dict[str, Counter[str]] = {}
    for tool, counts in stats.tool_use.items():
        for how, times in counts.items():
            if how in ways:
                tools.setdefault(how, Counter())[tool] = times
    parts = [
        f"{t.total():,} {how} ({', '.join(name for name, _ in t.most_common(5))})" for how, t in tools.items()
    ]
    return f"in the {stats.arm} {', '.join(parts)}" if parts else None


def _finding(code: str, severity: Severity, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity=severity, message=message, fix=fix)
