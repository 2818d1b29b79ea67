"""The traces of one run, cut into cases: from the source, an interrupted run, or an earlier report."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import islice

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.filter import has_term, parse_filter
from whatifd.errors import ConfigError, SourceError
from whatifd.experiment.arms import Arms
from whatifd.experiment.features import Affected
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.task import reference_of
from whatifd.replay.case import Case
from whatifd.replay.cases import cases_of
from whatifd.replay.variant import UnreplayableError
from whatifd.report.data import PROBE
from whatifd.report.result import BaseReport
from whatifd.store.journal import Journal
from whatifd.traces.adapters import fetch_traces, open_sample
from whatifd.traces.sample import Sample, why_passed_over
from whatifd.traces.search import Search, open_search
from whatifd.traces.trace import FAILING_BELOW, Trace
from whatifd.traces.turns import replayable_turns, turns_with_text
from whatifd.traces.whole_set import whole_set
from whatifd.verdict.probe_results import BLOCKING
from whatifd.verdict.records import Finding

NOT_REPLAYABLE = "traces_not_replayable"
_MOST_PASSED_OVER = 1000
_HAND_PICKED = Finding(
    code="traces_hand_picked",
    severity="blocks_ship",
    message="These traces were picked with --trace, so they say nothing of the others.",
    fix="For a verdict, run whatifd fork without --from-report.",
)
_PROBES_BLOCKED = Finding(
    code="probes_not_repeated",
    severity="blocks_ship",
    message="A probe blocked the run of this report, and --from-report runs no probes.",
    fix="For a verdict, run whatifd fork without --from-report. To replay a probe's trace, name it with "
    "--trace.",
)


@dataclass
class Origin:
    """What a report says of the source. `unreplayable` has the reason for each trace passed over.

    `is_whole` marks a fixed set, of which every trace counts.
    """

    description: str
    matched: dict[str, int]
    score_name: str | None = None
    notes: list[str] = field(default_factory=list)
    unreplayable: dict[str, str] = field(default_factory=dict)
    is_whole: bool = False

    @property
    def reasons(self) -> str:
        common = Counter(self.unreplayable.values()).most_common(5)
        return ", ".join(f"{times:,} because {reason}" for reason, times in common)


@dataclass
class _Batch:
    traces: list[Trace]
    origin: Origin


class Selection:
    """A trace is passed over if an arm that is replayed cannot be built for it.

    `findings` say why the traces of an earlier report are no fair sample.
    `unreplayable_turns` has the reason for each turn that `cases_at` could not build.
    """

    def __init__(
        self,
        config: Config,
        options: ForkOptions,
        journal: Journal,
        arms: Arms,
        affected: Affected | None,
        opener: Callable[..., Sample] = open_sample,
    ) -> None:
        self._open_sample = opener
        self._config, self._options, self._journal = config, options, journal
        self._arms, self._affected = arms, affected
        self._severity = affected.severity if affected else None
        self._sample: Sample | None = None
        self._taken: dict[str, list[list[Case]]] = {cohort: [] for cohort in config.cohorts}
        self._seen: set[str] = set()
        self._asked = dict.fromkeys(config.cohorts, 0)
        self._turns: dict[str, list[int]] = {}
        self._open_failures: dict[str, Trace] = {}
        self.unreplayable_turns: dict[tuple[str, int], str] = {}
        self.findings = [_HAND_PICKED] if options.trace_ids else []
        self._listed = self._from_report() if options.from_report else None
        self.origin = (
            Origin("the traces of an earlier report", {}) if self._listed is not None else Origin("", {})
        )

    @property
    def listed(self) -> Counter[str]:
        """How many traces each cohort has in the earlier report, if the run replays one."""
        return Counter(trace.cohort for trace in self._listed or ())

    def take(self, cohort: str, count: int) -> list[list[Case]]:
        """The cases of each of the first `count` traces that can be replayed, or of all that there are."""
        taken, key = self._taken[cohort], f"sample:{cohort}:{len(self._taken[cohort])}"
        while len(taken) < count and (stored := self._journal.find(key, _Batch, reuse=False)):
            self.origin = stored.value.origin
            self._accept(stored.value.traces)
            key = f"sample:{cohort}:{len(taken)}"
        if len(taken) < count and (fresh := self._draw(cohort, count)) and not self._options.dry_run:
            self._journal.keep(key, "traces", _Batch(fresh, self.origin))
        if not taken and not self._options.trace_ids:
            raise SourceError(f"No trace in the {cohort} cohort can be replayed: {self.origin.reasons}.")
        return taken[:count]

    def take_all(self) -> dict[str, list[list[Case]]]:
        """Each cohort of a fixed set. It is read anew even when a run resumes, since it may have grown."""
        if not self._seen:
            self._take_whole_set()
        for cohort, taken in self._taken.items():
            if not taken and not self._options.trace_ids:
                raise SourceError(f"No trace in the {cohort} cohort can be replayed: {self.origin.reasons}.")
        return self._taken

    def further_turns(self, drawn: Sequence[Case], count: int) -> list[list[Case]]:
        """The cases of up to that many more turns of a baseline trace, drawn as its first turn was."""
        trace, config = drawn[0].trace, self._config
        if trace.cohort != "baseline" or config.source.turns != "one" or config.target.fork == "conversation":
            return []
        # A baseline run has no scores for other turns, and an earlier report names the turns to replay.
        if self._arms.choice.mode == "baseline" or self._listed is not None:
            return []
        left = set(self._whole_turns(trace)) - {case.turn for case in drawn}
        in_order = sorted(left, key=lambda turn: digest(config.selection.seed, trace.trace_id, turn))
        return list(islice(filter(None, (self.cases_at(trace, turn) for turn in in_order)), count))

    def rival_cases(self, trace_id: str) -> list[Case]:
        """The cases of each turn that may be the one that failed. Empty unless there is such a choice."""
        if (trace := self._open_failures.get(trace_id)) is None or len(replayable_turns(trace)) < 2:
            return []
        turns = [cases for turn in self._whole_turns(trace) if (cases := self.cases_at(trace, turn))]
        return [case for cases in turns for case in cases] if len(turns) > 1 else []

    def settle_on(self, trace_id: str, turns: list[int]) -> list[Case]:
        """Have a failure replay one of these turns, if any are given, and return its cases."""
        self._turns[trace_id] = turns
        cases, taken = self._cases(self._open_failures.pop(trace_id)), self._taken["failure"]
        taken[[each[0].trace.trace_id for each in taken].index(trace_id)] = cases
        return cases

    def search(self) -> AbstractContextManager[Search]:
        """Of all the baseline's traces. A resumed run may not have opened the source."""
        return open_search(self._config, affected=self._severity, sample=self._sample)

    def cases_at(self, trace: Trace, turn: int) -> list[Case]:
        """The cases of one turn, or none if it cannot be replayed or the filter is about other turns."""
        if turn not in (self._wanted_turns(trace) or [turn]):
            return []
        cases = [
            case for case in cases_of(trace, fork=self._config.target.fork, among=[turn]) if case.turn == turn
        ]
        try:
            self._check(cases)
        except UnreplayableError as error:
            self.unreplayable_turns[trace.trace_id, turn] = str(error)
            return []
        return cases

    def _whole_turns(self, trace: Trace) -> list[int]:
        """Not those that lack a tool's result, which a replay would only miss again."""
        fork = self._config.target.fork
        every = cases_of(trace, turns="all", fork=fork, among=self._wanted_turns(trace))
        whole = (
            c for c in every if fork == "step" or all(call.output is not None for call in c.recorded_calls)
        )
        return list(dict.fromkeys(case.turn for case in whole))

    def _check(self, cases: list[Case]) -> None:
        choice = self._arms.choice
        for case in cases:
            self._arms.candidate.job(case)
            if choice.is_replayed or (choice.mode == "baseline" and reference_of(case) is None):
                self._arms.control.job(case)

    def _take_whole_set(self) -> None:
        found = whole_set(self._config, affected=self._severity)
        wanted, traces = self._options.trace_ids, found.traces
        if self._listed is not None and wanted:
            traces = self._listed
        else:  # An earlier report may lack cases, and the verdict is about all of them.
            self._turns = {}
        passed_over = {trace.trace_id: why for trace in traces if (why := why_passed_over(trace))}
        matched = Counter(trace.cohort for trace in traces)
        self.origin = Origin(
            found.description, dict(matched), found.score_name, found.notes, passed_over, is_whole=True
        )
        self._accept([trace for trace in traces if trace.trace_id not in passed_over])

    def _draw(self, cohort: str, count: int) -> list[Trace]:
        taken, fresh = self._taken[cohort], list[Trace]()
        while len(taken) < count and self._asked[cohort] < 5 * count + _MOST_PASSED_OVER:
            start = self._asked[cohort]
            self._asked[cohort] += count - len(taken)
            if not (traces := self._first(cohort, self._asked[cohort])[start:]):
                break
            fresh += self._accept(traces)
        return fresh

    def _first(self, cohort: str, count: int) -> list[Trace]:
        if self._listed is not None:
            return [trace for trace in self._listed if trace.cohort == cohort][:count]
        sample = self._sample = self._sample or self._open_sample(self._config, affected=self._severity)
        traces = sample.take(cohort, count)
        passed_over = self.origin.unreplayable | sample.unreplayable
        self.origin = Origin(sample.description, sample.matched, sample.score_name, sample.notes, passed_over)
        return traces

    def _accept(self, traces: list[Trace]) -> list[Trace]:
        accepted = []
        for trace in traces:
            if trace.trace_id in self._seen:
                continue
            self._seen.add(trace.trace_id)
            cases = self._cases(trace)
            try:
                self._check(cases)
            except UnreplayableError as error:
                self.origin.unreplayable[trace.trace_id] = str(error)
            else:
                self._taken[trace.cohort].append(cases)
                accepted.append(trace)
                if self._may_choose_turn(trace) and self._scored_turn(trace) is None:
                    self._open_failures[trace.trace_id] = trace
        return accepted

    def _cases(self, trace: Trace) -> list[Case]:
        config, among = self._config, self._turns.get(trace.trace_id, [])
        turns = config.source.turns
        if config.source.fixed_set or self._listed is not None:
            turns = "all" if turns == "one" else turns
        elif not among:
            scored = self._scored_turn(trace) if self._may_choose_turn(trace) else None
            among = self._wanted_turns(trace) if scored is None else [scored]
        return cases_of(trace, turns=turns, fork=config.target.fork, seed=config.selection.seed, among=among)

    def _may_choose_turn(self, trace: Trace) -> bool:
        """Whether this is a failure of which one turn, not yet named, is replayed."""
        source, is_by_turn = self._config.source, self._config.target.fork != "conversation"
        takes_one = source.turns == "one" and is_by_turn and not source.fixed_set
        return takes_one and trace.cohort == "failure" and trace.trace_id not in self._turns

    def _scored_turn(self, trace: Trace) -> int | None:
        """The turn of the score that made the trace a failure, if that turn may be replayed."""
        name, terms = self.origin.score_name or "", self._config.selection.failure_cohort.filter
        is_by_score = (
            has_term(terms, "score-below", "score-above") or trace.scores.get(name, 1) < FAILING_BELOW
        )
        turn = trace.score_turns.get(name) if is_by_score else None
        return turn if turn in (self._wanted_turns(trace) or replayable_turns(trace)) else None

    def _wanted_turns(self, trace: Trace) -> list[int]:
        """Those that the filter's `text:` and `affected:` terms are about. Empty where any will do."""
        if self._config.target.fork == "conversation":
            return []
        text = self._config.cohorts[trace.cohort].filter
        worded = turns_with_text(trace, parse_filter(text))
        affected = (
            self._affected.affected_turns(trace) if self._affected and has_term(text, "affected") else []
        )
        return [turn for turn in worded if turn in affected] or worded or affected

    def _from_report(self) -> list[Trace]:
        path, wanted = self._options.from_report, self._options.trace_ids
        report = BaseReport.load(str(path))
        if not wanted:
            self.findings += [
                f for f in report.decision_findings if f.code in (NOT_REPLAYABLE, _HAND_PICKED.code)
            ]
            if any(f.code in (*BLOCKING, _PROBES_BLOCKED.code) for f in report.decision_findings):
                self.findings.append(_PROBES_BLOCKED)
        rows = [row for row in report.all_traces if row.trace_id in wanted] if wanted else report.traces
        cohorts = {row.trace_id: "baseline" if row.cohort == PROBE else row.cohort for row in rows}
        if absent := [trace_id for trace_id in wanted if trace_id not in cohorts]:
            raise ConfigError(f"{path} has no trace {absent[0]!r}. Take an id from its traces.")
        if not rows:
            raise ConfigError(f"{path} lists no traces, as under the minimal profile. Use a fuller report.")
        if (names := set(cohorts.values())) - set(self._taken) or not (wanted or names == set(self._taken)):
            raise ConfigError(f"{path} is of another experiment_shape. Use the config that made it.")
        for row in rows:
            self._turns.setdefault(row.trace_id, []).append(row.turn or 0)
        return [
            replace(trace, cohort=cohorts[trace.trace_id]) for trace in fetch_traces(self._config, cohorts)
        ]
