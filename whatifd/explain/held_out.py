"""What makes an offer's verdict fair, though the offer was fitted to some of the traces."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import ceil, log
from statistics import fmean

from whatifd.base.estimate import TOLERANCE
from whatifd.config import Config
from whatifd.report.data import ReportData

SHARES_OF_ERROR = (0.85, 0.1, 0.05)
"""Each offer is one more chance of a wrong Ship, so together they get what one verdict is allowed."""


def config_for_offer(config: Config, number: int) -> Config:
    """At the confidence of the offer with that number, from 0, and with as many more traces as that takes."""
    error = 1 - config.decision.confidence
    own = error * SHARES_OF_ERROR[number]
    growth, cohorts = log(own) / log(error), {}
    for name, cohort in config.cohorts.items():
        limit = ceil(cohort.limit * growth)
        # A cohort that can grow finds by itself how many it needs.
        sizes = {"max_limit": ceil(cohort.max_limit * growth)} if cohort.max_limit else {"limit": limit}
        cohorts[f"{name}_cohort"] = cohort.model_copy(update=sizes)
    return config.model_copy(
        update={
            "decision": config.decision.model_copy(update={"confidence": round(1 - own, 9)}),
            "selection": config.selection.model_copy(update=cohorts),
        }
    )


def left_out(used: Collection[str], reports: Sequence[ReportData]) -> set[str]:
    """The traces that the search used, and enough others to leave the control as good as it was.

    A case got worse partly because its control did well. The control's results are used again, so without
    those cases it would look weaker than it is, and the offer better.
    """
    controls: dict[str, dict[str, list[float]]] = {}
    for row in (row for report in reports for row in report.all_traces if not row.is_screened):
        controls.setdefault(row.cohort, {}).setdefault(row.trace_id, []).append(row.control or 0)
    out = set(used)
    for cohort in controls.values():
        out.update(_balancing({trace_id: fmean(each) for trace_id, each in cohort.items()}, used))
    return out


def _balancing(scores: Mapping[str, float], used: Collection[str]) -> Iterator[str]:
    """Low traces, each soon after the used ones that it makes up for, since a look takes only the first."""
    mean, surplus, passed = fmean(scores.values()), 0.0, []
    for trace_id, score in scores.items():
        if trace_id in used or (score < mean and surplus > TOLERANCE):
            surplus += score - mean
            yield trace_id
        elif score < mean:
            passed.append(trace_id)
    while passed and surplus > TOLERANCE:
        surplus += scores[passed[-1]] - mean
        yield passed.pop()
