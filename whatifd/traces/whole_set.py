"""Every trace of a fixed set, each in its cohort."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from whatifd.config import Config
from whatifd.config.source import CohortConfig
from whatifd.errors import SourceError
from whatifd.traces.adapters import open_stream
from whatifd.traces.live.windows import Window
from whatifd.traces.matching import Affected, Selector
from whatifd.traces.trace import Trace


@dataclass(frozen=True)
class WholeSet:
    traces: list[Trace]
    description: str
    score_name: str | None
    notes: list[str]


def whole_set(config: Config, *, affected: Affected | None) -> WholeSet:
    """All that the failure cohort does not take is the baseline, so that no filter leaves a case out."""
    now, notes = datetime.now(UTC), list[str]()
    given = config.cohorts.values()
    if config.selection.baseline_cohort.filter or any(
        {"limit", "max_limit"} & c.model_fields_set for c in given
    ):
        notes.append(
            "A fixed set is replayed whole, so the limits and the baseline's filter were not applied."
        )
    selection = config.selection.model_copy(update={"baseline_cohort": CohortConfig(filter="all")})
    selector = Selector(config.model_copy(update={"selection": selection}), now=now, affected=affected)
    stream = open_stream(config, Window(now, now))
    if not (traces := list(stream.traces())):
        raise SourceError(f"There are no cases in {stream.description}. Save some with whatifd cases add.")
    selector.observe(traces)
    failures = set()
    if "failure" in config.cohorts:
        selector.settle_score_name()
        selector.spelling.check()
        if not (failures := {trace.trace_id for trace in selector.match("failure", traces)}):
            raise selector.why_empty("failure", stream.description)
        if len(failures) == len(traces):
            raise SourceError(
                f"Every case in {stream.description} is a failure, so none could show harm. Add cases that "
                "went well, or set experiment_shape: regression_check."
            )
    return WholeSet(
        [replace(trace, cohort="failure" if trace.trace_id in failures else "baseline") for trace in traces],
        stream.description,
        selector.score_name if len(selector.score_names) == 1 else config.selection.score_name,
        [*stream.notes, *notes],
    )
