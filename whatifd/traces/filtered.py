"""All the traces of a source that one filter matches."""

from datetime import UTC, datetime

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.config.source import CohortConfig
from whatifd.errors import SourceError
from whatifd.traces.adapters import open_stream
from whatifd.traces.live.windows import widest_window
from whatifd.traces.matching import Affected, Selector
from whatifd.traces.scan import in_batches
from whatifd.traces.trace import Trace


def with_filter(config: Config, text: str) -> Config:
    """The config with one cohort, of the traces that match. Raises `ConfigError` for a malformed filter."""
    cohort = CohortConfig(filter=text if parse_filter(text) else "all")
    selection = config.selection.model_copy(update={"baseline_cohort": cohort})
    return config.model_copy(update={"experiment_shape": "regression_check", "selection": selection})


def matching_traces(config: Config, *, affected: Affected | None) -> tuple[list[Trace], list[str]]:
    """The baseline's traces in the source's order, and notes on the reading.

    Raises `SourceError` if there are none, or if a name in the filter is misspelt.
    """
    selector = Selector(config, now=datetime.now(UTC), affected=affected)
    stream = open_stream(config, widest_window(selector.terms.values(), selector.now))
    traces, matched = stream.traces(), list[Trace]()
    for batch in in_batches(traces):
        selector.observe(batch)
        matched += selector.match("baseline", batch)
    selector.settle_score_name()
    selector.spelling.check()
    if not matched:
        steps = ", then ".join(f"{text} leaves {left:,}" for text, left in selector.funnel("baseline"))
        raise SourceError(
            f"The filter matches no trace in {stream.description}: {steps}. whatifd traces shows what "
            "there is."
        )
    return matched, stream.notes
