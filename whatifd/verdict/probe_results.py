"""What the probes tried, as the report holds it, and the findings that follow from it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import Field

from whatifd.base.record import Record
from whatifd.verdict.probes import State
from whatifd.verdict.records import Finding

Kind = Literal["edit", "changed_tool", "slice", "similar", "sweep"]

HARMED, FALLING, UNFINISHED, NOT_PROBED = "probe_harmed", "probe_falling", "probes_unfinished", "not_probed"
UNREPLAYABLE, BROKEN = "probe_not_replayable", "probe_control_fails"
BLOCKING = (HARMED, FALLING, UNFINISHED, UNREPLAYABLE, BROKEN)
_MOST_NAMES = 8
_SUBJECTS: dict[Kind, str] = {
    "edit": "the requests nearest to the edit to {}",
    "changed_tool": "the turns that call the changed {}",
    "slice": "the requests in {}",
    "similar": "one kind of request",
    "sweep": "more traces, drawn at random",
}


class ProbeResult(Record):
    """One probe: the traces like one seed, and how they did. Counts are of turns, sampled ones included."""

    kind: Kind
    seed: str = Field(description="An edit's place, a slice's name, or the trace that the others are like.")
    state: State
    share: float | None = Field(
        None, description="About what share of the baseline's traffic is like the seed."
    )
    traces: int = 0
    worse: int = 0
    better: int = 0
    mean_delta: float | None = Field(
        None, description="Of the suite score or the gate that fell most. A pass with no control counts as 0."
    )
    metric: str | None = Field(
        None, description="The gate that mean_delta is of, if it is not the suite score."
    )
    unscored: int = Field(0, description="How many of the worse traces lacked a score in one arm.")
    trace_ids: list[str] = Field(default_factory=list, description="The worst first.")
    text: str | None = Field(None, description="An edit's words. Only under review and forensic.")


def harm_findings(results: Sequence[ProbeResult]) -> Iterator[Finding]:
    """The first harmed probe stands for all, since they often found the same requests."""
    for result in [result for result in results if result.state == "harmed"][:1]:
        yield Finding(
            code=HARMED,
            severity="blocks_ship",
            message=f"The change harms {_subject(result)}: {_figures(result)}, which is beyond chance.",
            fix="Read the probe's traces in whatifd view, and mend the change.",
            cohort="baseline",
        )


def probe_findings(results: Sequence[ProbeResult], *, unlisted: int = 0) -> Iterator[Finding]:
    """All but harm. `unlisted` counts the seeds that were left out and are not among the results."""
    if any(result.state == "harmed" for result in results):
        return
    for result in [result for result in results if result.state == "falling"][:3]:
        yield _falling(result)
    for result in [result for result in results if result.state == "broken"][:1]:
        yield Finding(
            code=BROKEN,
            severity="blocks_ship",
            message=f"Both arms keep failing on {_subject(result)}, where production did not, so harm to "
            "them could not show.",
            fix="Read the probe's traces in whatifd view, and supply what their replays lack. If the agent "
            "really fails there today, accept that.\ncontrol:\n  accept_gap: true",
            cohort="baseline",
        )
    if unfinished := sum(result.state == "unfinished" for result in results):
        yield Finding(
            code=UNFINISHED,
            severity="blocks_ship",
            message=f"{unfinished:,} of the {len(results):,} probes did not finish, so harm to one kind of "
            "request is not ruled out.",
            fix="Once the model and the judge answer, run whatifd fork --resume.",
        )
    elif sentences := list(_not_probed(results, unlisted)):
        yield Finding(code=NOT_PROBED, severity="info", message=" ".join(sentences))


def unreplayable_findings(reasons: Mapping[str, str]) -> Iterator[Finding]:
    """`reasons` says, by an edit's place, why the requests that it is about cannot be replayed."""
    if reasons:
        yield Finding(
            code=UNREPLAYABLE,
            severity="blocks_ship",
            message=f"Most requests nearest to the edit to {_listed(list(reasons))} cannot be replayed, one "
            f"because {next(iter(reasons.values()))}.",
            fix="Supply what they lack, or set selection.accept_unreplayable: true for a verdict on the "
            "rest.",
            cohort="baseline",
        )


def _falling(result: ProbeResult) -> Finding:
    message = f"The change may harm {_subject(result)}: {_figures(result)}, and more tries did not clear it."
    fix = "Read the probe's traces in whatifd view, and mend the change."
    if 2 * result.unscored >= result.worse:
        message += f" {result.unscored:,} of those lack a score, which counts against the change."
        fix += " If a tool call is only worded anew, list its argument under target.tools.<tool>.ignore_args."
    return Finding(code=FALLING, severity="blocks_ship", message=message, fix=fix, cohort="baseline")


def _not_probed(results: Sequence[ProbeResult], unlisted: int) -> Iterator[str]:
    edits = [result for result in results if result.kind == "edit"]
    groups = [result for result in results if result.kind in ("slice", "changed_tool")]
    if names := [r.seed for r in edits if r.state == "no_traces" or r.share == 0]:
        yield f"No recorded trace is about the edit to {_listed(names)}."
    if names := [r.seed for r in edits if r.state == "left_out"]:
        yield f"The change has too many edits to probe each, which left out {_listed(names)}."
    if names := [r.seed for r in groups if r.state in ("no_traces", "left_out")]:
        yield f"Never tried: {_listed(names, unlisted)}."
    if names := [r.seed for r in (*edits, *groups) if r.state == "unscored"]:
        yield f"Neither arm did well enough, or had a score, to show harm to {_listed(names)}."


def _subject(result: ProbeResult) -> str:
    subject = _SUBJECTS[result.kind].format(result.seed)
    return f"{subject} (about {result.share:.1%} of traffic)" if result.share else subject


def _figures(result: ProbeResult) -> str:
    return (
        f"{result.worse:,} of the {result.traces:,} tried got worse, and their {result.metric or 'mean'} "
        "moved "
        f"by {result.mean_delta or 0:+.3f}"
    )


def _listed(names: Sequence[str], unlisted: int = 0) -> str:
    more = len(names[_MOST_NAMES:]) + unlisted
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more else "")
