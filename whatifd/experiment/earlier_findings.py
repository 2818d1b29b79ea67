"""What a run says of the earlier runs of its experiment."""

from collections import Counter
from collections.abc import Sequence

from whatifd.store.repeats import RunScores
from whatifd.verdict.outcome import CaseKey, case_label
from whatifd.verdict.records import Finding

_NAMES = {"ship": "Ship", "dont_ship": "Don't Ship", "inconclusive": "Inconclusive"}

NOT_SETTLED = Finding(
    code="earlier_cases_not_settled",
    severity="blocks_ship",
    message="This run's cases pass, but not together with the other cases that earlier runs of this "
    "experiment "
    "drew.",
    fix="Mend the change, or run with more traces. If you have since mended something outside the code, "
    "start "
    "again with --set scorer.cache_mode=refresh.",
)
HELD_BY_PROBE = Finding(
    code="earlier_probe_fell",
    severity="blocks_ship",
    message="A probe fell in an earlier run of this experiment, and nothing that whatifd can see has "
    "changed.",
    fix="Read that run in whatifd view, and mend the change. If you have since mended something outside the "
    "code, start again with --set scorer.cache_mode=refresh.",
)
FALLS_GONE = Finding(
    code="earlier_falls_gone",
    severity="info",
    message="Cases that fell in an earlier run can no longer be replayed, so this run took as many traces as "
    "it may.",
    fix="To keep such cases, save them with whatifd cases add --worse.",
)
HARM_ACCEPTED = Finding(
    code="earlier_harm_accepted",
    severity="degrades_trust",
    message="history.accept_earlier_harm set aside all that earlier runs found.",
)
ACCEPTED_BEFORE = Finding(
    code="earlier_harm_accepted",
    severity="degrades_trust",
    message="history.accept_earlier_harm did nothing, because the last run had it too.",
    fix="Remove it. It works again after a run without it.",
)


def harm_left_out(count: int) -> Finding:
    return Finding(
        code="earlier_harm_left_out",
        severity="blocks_ship",
        message=f"This experiment gave Don't Ship before, and this run lacks {count:,} of the cases that did "
        "badly then.",
        fix="Mend the change, or select those traces again. If they no longer matter, run once with --set "
        "history.accept_earlier_harm=true.",
    )


def harm_remains(cases: Sequence[CaseKey]) -> Finding:
    names = ", ".join(sorted(case_label(*case) for case in cases)[:5])
    more = f" and {len(cases) - 5} more" if len(cases) > 5 else ""
    return Finding(
        code="earlier_harm_remains",
        severity="blocks_ship",
        message=f"These cases fell in an earlier run, and still do: {names}{more}.",
        fix="Read them in that run with whatifd view, and mend the change. If they no longer matter, run "
        "once with --set history.accept_earlier_harm=true.",
    )


def more_repeats_note(runs: int) -> Finding:
    which = "An earlier run" if runs == 1 else f"{runs} earlier runs"
    return Finding(
        code="repeated_after_harm",
        severity="info",
        message=f"{which} saw cases get worse, so this one was given more repeats, to tell a mend from luck.",
    )


def earlier_note(records: list[RunScores], added: int, unlike: int) -> Finding:
    verdicts = Counter(_NAMES[record.verdict] for record in reversed(records))
    parts = [
        "This experiment has run before, and gave "
        f"{', '.join(f'{name} ({n})' for name, n in verdicts.items())}."
    ]
    if added:
        parts.append(f"The scores of {added} of those runs count here too.")
    if unlike:
        parts.append(
            f"{unlike} scored so differently that something outside the code must have changed, and are "
            "left out."
        )
    if not (added or unlike):
        parts.append("The evidence was started again since.")
    return Finding(
        code="earlier_runs",
        severity="degrades_trust" if added < len(records) and set(verdicts) != {"Ship"} else "info",
        message=" ".join(parts),
        fix="If you have since mended something outside the code, start again with --set "
        "scorer.cache_mode=refresh."
        if added
        else None,
    )
