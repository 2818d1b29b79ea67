"""Probing one comparison in a session, and what it adds to the verdict and the report."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.applied import NOT_EXERCISED
from whatifd.experiment.features import EarlierScores
from whatifd.experiment.probes.change import plan_for
from whatifd.experiment.probes.loop import Prober
from whatifd.experiment.probes.seeds import tools_by_name
from whatifd.experiment.probes.tries import Tries
from whatifd.experiment.probes.turns import CasesOf, TurnKey, Turns
from whatifd.experiment.results import Pair
from whatifd.experiment.session import Session
from whatifd.replay.case import Case
from whatifd.traces.search import Search
from whatifd.traces.trace import Trace
from whatifd.verdict.facts import Facts
from whatifd.verdict.outcome import Outcome
from whatifd.verdict.probe_readings import Reader
from whatifd.verdict.probe_results import ProbeResult, harm_findings, probe_findings, unreplayable_findings

_UNREACHED = (NOT_EXERCISED, "edits_not_exercised")


class Probes:
    """Call `run` once the baseline's sample passes, and `add_to` on the facts of every later `decide`.

    `pairs`, `results` and `notes` are empty before `run`. After one that was stopped, they hold what it did.
    """

    def __init__(self, session: Session, arms: Arms, earlier_scores: EarlierScores | None = None) -> None:
        self._session, self._arms, self._earlier_scores = session, arms, earlier_scores
        self.pairs: list[Pair] = []
        self.results: list[ProbeResult] = []
        self.notes: list[str] = []
        self._unlisted, self._has_unreached = 0, False
        self._prober: Prober | None = None

    @property
    def reaching(self) -> list[Pair]:
        """The pairs that may show a part of the change at work, if the sample did not.

        They have both arms.
        """
        return self.pairs if self._has_unreached else []

    @property
    def found_a_fall(self) -> bool:
        return any(result.state in ("harmed", "falling") for result in self.results)

    async def run(
        self,
        search: Search,
        cases_of: CasesOf,
        sample: Sequence[tuple[Pair, Outcome]],
        facts: Facts,
        *,
        suspects: Collection[str] = (),
    ) -> None:
        """`sample` is the baseline's. `suspects` are the slices that fell in it on thin evidence."""
        # The history judges the sampled cases that a baseline run lacks.
        new = {pair.case.trace.trace_id for pair, _ in sample if pair.is_new}
        sample = [(pair, outcome) for pair, outcome in sample if not pair.is_new]
        arms, pairs = self._arms, [pair for pair, _ in sample]
        reader = Reader(
            facts.policy,
            facts.gates,
            doubts_control=arms.choice.is_replayed and not facts.control.verified,
            checks_control=arms.choice.is_replayed and not facts.accepts_gap,
        )
        self._has_unreached = arms.config.target.runs_users_code and any(
            f.code in _UNREACHED for f in facts.findings
        )
        tries = Tries(
            self._session,
            arms,
            reader,
            pairs,
            earlier_scores=self._earlier_scores,
            is_paired=self._has_unreached,
        )

        def comparable(trace: Trace, turn: int) -> list[Case]:
            return [] if trace.trace_id in new else list(filter(tries.can_compare, cases_of(trace, turn)))

        turns, steps = (
            Turns(arms.config, search, comparable),
            defaultdict[TurnKey, list[tuple[Pair, Outcome]]](list),
        )
        for pair, outcome in sample:
            steps[pair.case.trace.trace_id, pair.case.turn].append((pair, outcome))
        for each in steps.values():
            turn = turns.add([pair.case for pair, _ in each])
            turn.readings.append(reader.read([outcome for _, outcome in each]))
        slices = search.slices  # A source that cannot be read fails here, before there is anything to report.
        self._prober = prober = Prober(reader, turns, list(turns.known), tries.read)
        try:
            await prober.run(plan_for(arms, pairs), suspects)
        finally:
            self.pairs, (self.results, self._unlisted) = tries.pairs, prober.results()
            self.notes = list(search.notes)
        known = {
            *slices,
            *(result.seed for result in self.results),
            *(n for t in turns.known for n in t.slices),
        }
        tools = (name for pair in pairs for name in tools_by_name(arms.candidate.variant.tools(pair.case)))
        self.results += [
            ProbeResult(kind="slice", seed=name, state="no_traces", share=0)
            for name in dict.fromkeys(f"tool:{tool}" for tool in tools)
            if name not in known
        ]

    def add_to(self, facts: Facts, unreplayable: Mapping[TurnKey, str]) -> Facts:
        """`unreplayable` has the reason for each turn that could not be replayed."""
        if not self._prober:
            return facts
        findings = list(probe_findings(self.results, unlisted=self._unlisted))
        if not self._arms.config.selection.accept_unreplayable:
            findings += unreplayable_findings(self._prober.unreplayed_edits(unreplayable))
        return replace(
            facts,
            harm=[*facts.harm, *harm_findings(self.results)],
            findings=[*facts.findings, *findings],
            probed_slices=self._prober.slice_answers(),
        )
