"""Which cohort a trace belongs to, and its place in the seeded order."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from math import nan
from typing import Any
from zlib import crc32

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.filter import SEVERITIES, TEXT_KINDS, Term, parse_filter
from whatifd.errors import ConfigError, SourceError
from whatifd.traces.messages import as_text, parse_structure
from whatifd.traces.phrases import phrase_finder
from whatifd.traces.spelling import Name, Spelling
from whatifd.traces.trace import FAILING_BELOW, Trace
from whatifd.traces.turns import turns_with_text, user_text

Affected = Callable[[Trace], str | None]
Keep = Callable[[list[Trace]], list[Trace]]

OWN_SCORE_PREFIX = "whatifd"
NEED_CONTENT = frozenset(["tool", "affected", *TEXT_KINDS])
_PRIME = 2**61 - 1


@dataclass(frozen=True)
class FilterStep:
    """One step of a cohort's filter. It takes a batch, which spares a call for each trace.

    `reads` holds the kinds of term that it depends on.
    """

    text: str
    keep: Keep
    reads: frozenset[str]


class Selector:
    """Sorts traces into cohorts, and counts what each step leaves, to explain an empty cohort."""

    def __init__(self, config: Config, *, now: datetime, affected: Affected | None = None) -> None:
        self.now, self._affected = now, affected
        self._chosen_name = self.score_name = config.selection.score_name
        self.seed, self.spelling = config.selection.seed, Spelling(filter_names(config))
        self.terms = {name: parse_filter(cohort.filter) for name, cohort in config.cohorts.items()}
        self.steps: dict[str, list[FilterStep]] = {}
        for cohort, terms in self.terms.items():
            steps = [
                FilterStep(term.text, self._keep_matching(term), frozenset([term.kind])) for term in terms
            ]
            self.steps[cohort] = steps or [self._default_step(failing=cohort == "failure")]
        if self.terms.get("failure") or ("failure" in self.terms and self.terms["baseline"]):
            self.steps["baseline"].append(_excluding(self.steps["failure"]))
        self.reads = {kind for steps in self.steps.values() for step in steps for kind in step.reads}
        self.reads_scores = bool(self.reads & {"score-above", "score-below"})
        self.score_names: set[str] = set()
        self.reset()

    def reset(self) -> None:
        self._given: Counter[tuple[str, FilterStep]] = Counter()
        self._kept: Counter[tuple[str, FilterStep]] = Counter()

    def ranks(self, ids: Iterable[str]) -> list[int]:
        return ranks(ids, self.seed)

    def observe(self, traces: list[Trace]) -> None:
        """Learn the names in a batch, before it is matched."""
        self.spelling.observe(traces)
        self.score_names.update(*[trace.scores for trace in traces])
        if self._chosen_name is None:
            self.score_name = min(self._candidate_names(), default=None)

    def match(
        self, cohort: str, traces: list[Trace], *, without: frozenset[str] = frozenset()
    ) -> list[Trace]:
        """The traces that pass the cohort's steps, but for steps that read a kind of term in `without`."""
        for step in self.steps[cohort]:
            if not step.reads & without:
                self._given[cohort, step] += len(traces)
                traces = step.keep(traces)
                self._kept[cohort, step] += len(traces)
        return traces

    def funnel(self, cohort: str) -> list[tuple[str, int]]:
        """Each step, with how many traces were left after it."""
        return [(step.text, self._kept[cohort, step]) for step in self.steps[cohort]]

    def settle_score_name(self) -> None:
        """Once the scores are seen, refuse to guess between several names."""
        names = ", ".join(sorted(self._candidate_names())[:20])
        if self._chosen_name is None and len(self._candidate_names()) > 1:
            self.score_name = None
            if self.reads_scores:
                raise SourceError(
                    f"The traces have several scores: {names}. Set selection.score_name to the one that "
                    "tells good traces from bad."
                )
        elif self._chosen_name is not None and self._chosen_name not in self.score_names:
            advice = f"Use one of {names}." if names else "Check the name, or remove the key."
            raise SourceError(
                f"selection.score_name: no trace has a score named {self._chosen_name!r}. {advice}"
            )

    def why_empty(self, cohort: str, where: str) -> SourceError:
        key = f"selection.{cohort}_cohort.filter"
        for step in self.steps[cohort]:
            if (given := self._given[cohort, step]) and not self._kept[cohort, step]:
                unscored = step.reads & {"score-above", "score-below"} and not self.score_names
                hint = " No trace has a score." if unscored else ""
                if step.reads in ({"since"}, {"until"}):
                    hint = " A trace without a timestamp never matches it."
                if cohort == "failure" and not self.terms[cohort]:
                    hint += " With no failures to fix, set experiment_shape: regression_check."
                return SourceError(
                    f"The {cohort} cohort is empty: '{step.text}' matched none of the {given:,} traces that "
                    f"reached it from {where}.{hint} Change {key}; whatifd traces shows what there is."
                )
        return SourceError(f"The {cohort} cohort is empty: {where} has no traces. Check the source.")

    def _candidate_names(self) -> set[str]:
        """Scores that whatifd wrote back must not make the next run ambiguous."""
        return {name for name in self.score_names if not name.startswith(OWN_SCORE_PREFIX)}

    def _default_step(self, *, failing: bool) -> FilterStep:
        def keep(traces: list[Trace]) -> list[Trace]:
            name = self.score_name or ""
            return [
                t
                for t in traces
                if (t.scores.get(name, nan) < FAILING_BELOW or "failure" in t.tags) is failing
            ]

        text = f"tagged failure or scored below {FAILING_BELOW}"
        return FilterStep(text if failing else f"not {text}", keep, frozenset(["tag", "score-below"]))

    def _keep_matching(self, term: Term) -> Keep:
        values, number = frozenset(term.values), term.number
        aware = term.moment(self.now)
        naive = aware.replace(tzinfo=None)
        match term.kind:
            case "score-above":
                return lambda ts: [t for t in ts if t.scores.get(self.score_name or "", nan) > number]
            case "score-below":
                return lambda ts: [t for t in ts if t.scores.get(self.score_name or "", nan) < number]
            case "since":
                return lambda ts: [
                    t for t in ts if (at := t.timestamp) and at >= (aware if at.tzinfo else naive)
                ]
            case "until":
                return lambda ts: [
                    t for t in ts if (at := t.timestamp) and at < (aware if at.tzinfo else naive)
                ]
            case "tag":
                return lambda ts: [t for t in ts if not values.isdisjoint(t.tags)]
            case "not-tag":
                return lambda ts: [t for t in ts if values.isdisjoint(t.tags)]
            case "name" | "environment" | "release":
                return lambda ts: [t for t in ts if getattr(t, term.kind) in values]
            case "model":
                return lambda ts: [t for t in ts if t.model and any(_same_model(t.model, v) for v in values)]
            case "tool":
                return lambda ts: [t for t in ts if not values.isdisjoint(tools_called(t))]
            case "text":
                return lambda ts: [t for t in ts if turns_with_text(t, [term])]
            case "not-text":
                finds = phrase_finder(term.values)
                return lambda ts: [t for t in ts if not finds(user_text(t.conversation[t.history_length :]))]
            case "metadata":
                return lambda ts: [t for t in ts if _holds(_metadata(t.metadata, term.key), values)]
            case "affected":
                return self._keep_affected(term)
        return lambda ts: ts

    def _keep_affected(self, term: Term) -> Keep:
        if (affected := self._affected) is None:
            raise ConfigError(f"The filter term {term.text} needs the agent's manifest. Set impact.manifest.")
        severities = SEVERITIES[: max(map(SEVERITIES.index, term.values)) + 1]
        return lambda ts: [t for t in ts if affected(t) in severities]


def ranks(ids: Iterable[str], seed: int) -> list[int]:
    """Each id's place in a cohort's order, which depends only on the id and the seed."""
    # Carter and Wegman's universal hash (1979) over a checksum, which is far cheaper than a digest.
    multiplier = int(digest(seed), 16) % _PRIME
    return [(crc32(trace_id.encode()) + 1) * multiplier % _PRIME for trace_id in ids]


def filter_names(config: Config) -> Iterator[Name]:
    """The values in the filters. A slip in one can leave traces out, or let them in, without a sign."""
    for name, cohort in config.cohorts.items():
        for term in parse_filter(cohort.filter):
            for value in () if term.kind in ("affected", *TEXT_KINDS) else term.values:
                yield Name(f"selection.{name}_cohort.filter", value, partial(_values, term, value))


def _values(term: Term, wanted: str, trace: Trace) -> Iterable[str]:
    """What a term reads in a trace. What would match `wanted` is spelt as that is."""
    match term.kind:
        case "tag" | "not-tag":
            return trace.tags
        case "tool":
            return tools_called(trace)
        case "metadata":
            value = _metadata(trace.metadata, term.key)
            texts = [
                item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)
            ]
            return [wanted] if _holds(value, frozenset([wanted])) else texts
        case "model" if trace.model:
            bare = trace.model.rpartition("/")[2]
            return [wanted] if _same_model(trace.model, wanted) else [trace.model, bare]
    return filter(None, [getattr(trace, term.kind)])


def tools_called(trace: Trace) -> list[str]:
    """The name of each tool call in the trace's own turns."""
    own = trace.messages[trace.history_length :]
    return [call["function"]["name"] for message in own for call in message.get("tool_calls") or ()]


def _excluding(steps: list[FilterStep]) -> FilterStep:
    def keep(traces: list[Trace]) -> list[Trace]:
        failures = traces
        for step in steps:
            failures = step.keep(failures)
        taken = set(map(id, failures))
        return [trace for trace in traces if id(trace) not in taken] if taken else traces

    return FilterStep("not in the failure cohort", keep, frozenset().union(*(step.reads for step in steps)))


def _same_model(one: str, other: str) -> bool:
    """The provider's prefix may be missing on either side."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


def _metadata(metadata: Any, key: str) -> Any:
    if not isinstance(metadata, dict):
        return None
    first, dot, rest = key.partition(".")
    return (
        metadata.get(key)
        if key in metadata or not dot
        else _metadata(parse_structure(metadata.get(first)), rest)
    )


def _holds(value: Any, wanted: frozenset[str]) -> bool:
    if isinstance(value, list):
        return any(_holds(item, wanted) for item in value)
    if isinstance(value, float) and value.is_integer() and str(int(value)) in wanted:
        return True
    if (text := as_text(value)).lower() in ("true", "false"):
        return text.lower() in map(str.lower, wanted)
    return value is not None and text in wanted
