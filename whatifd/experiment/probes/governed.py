"""The tools that an edit governs. The turn that calls one often has only a "yes", which no search finds."""

from collections import Counter

from whatifd.experiment.probes.seeds import Seed
from whatifd.traces.search import Search
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.probes import binomial_tail
from whatifd.verdict.slices import slices_of

_HITS, _MOST_TOOLS = 24, 2
_BY_CHANCE = 0.01


def governed_tools(seed: Seed, search: Search, policy: DecisionPolicy) -> list[str]:
    """The slices of the tools that the traces nearest to the edit call most beyond their usual share."""
    tools = {name: size for name, size in search.slices.items() if name.startswith("tool:")}
    if not (tools and seed.texts and seed.quota):
        return []
    traces = search.fetch(dict.fromkeys(hit.trace_id for hit in search.like(seed.texts, _HITS)))
    calls = Counter(name for trace in traces for name in slices_of(trace, policy) if name in tools)
    chances = {
        name: binomial_tail(count, len(traces), tools[name] / search.total) for name, count in calls.items()
    }
    best = sorted(chances, key=chances.__getitem__)[:_MOST_TOOLS]
    return [name for name in best if chances[name] <= _BY_CHANCE]
