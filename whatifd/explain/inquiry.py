"""The work of explaining one run: search, offer what is left, and search on if that is blocked too."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from urllib.parse import quote

from whatifd.base.home import open_home
from whatifd.changes.split import SplitChange
from whatifd.errors import RunStoppedError, SourceError, WhatifdError
from whatifd.experiment.run import Run
from whatifd.experiment.start import Forks
from whatifd.explain.commits import commits_of, paths_of
from whatifd.explain.held_out import SHARES_OF_ERROR
from whatifd.explain.offers import Offers
from whatifd.explain.oracle import Replays
from whatifd.explain.search.loop import Search
from whatifd.explain.subsets import Subsets
from whatifd.explain.symptoms import Symptom, fixed_cases, hints_at_harm, noise_of, varied, worse_cases
from whatifd.replay.case import Case
from whatifd.report.data import PROBE, TraceResult
from whatifd.report.result import BaseReport
from whatifd.report.text import count
from whatifd.traces.adapters import fetch_traces

_FEWEST_CASES, _MOST_CASES, _FIXED_CASES = 6, 12, 6
_VARIES = (
    "No change is offered, since it would have to restore what differs from trace to trace. To keep such "
    "text in a prompt, use change.prompt_edits."
)


class Inquiry:
    """`run` is today's change, begun and never settled. `report` is that of the run to explain.

    Nothing is spent before `carry_out`. If that is cut short, `stop` says why.
    """

    def __init__(self, forks: Forks, run: Run, report: BaseReport) -> None:
        self._run, self._note, arms = run, forks.session.progress.note, run.arms
        self.worse = worse_cases(report) if report.verdict_state != "ship" else []
        self.first_cases = self._cases(self.worse, self._room)
        self.fixed_cases = self._cases(fixed_cases(report), _FIXED_CASES)
        cases = [*run.cases, *(case for _, case in (*self.first_cases, *self.fixed_cases))]
        self.split = split = SplitChange(arms, cases)
        base = arms.choice.ref if arms.choice.mode == "ref" else None
        self.commits = commits_of(split, base)
        self.subsets = subsets = Subsets(forks.session, arms, split, cases)
        self.replays = Replays(forks.session, arms, subsets, report)
        paths = paths_of(split, self.commits, base)
        self.harm, self.good = (
            Search(
                self.replays,
                paths,
                independent=split.independent,
                noise=noise_of(report),
                rng=Random(run.config.selection.seed),
            )
            for _ in range(2)
        )
        folder = (
            open_home(run.config.folder, "offers")
            / quote(report.runtime.run_id, safe="").replace(".", "-")[:100]
        )
        self.offers = Offers(
            forks=forks,
            arms=arms,
            split=split,
            subsets=subsets,
            cases=cases,
            folder=folder,
            reports=[report],
            made=[],
        )
        self.notes: list[str] = []
        self.harm_remains = False
        self.stop: RunStoppedError | None = None

    @property
    def broken_rows(self) -> list[TraceResult]:
        """The cases that got worse, but for those that turned out to have done so by chance."""
        chance = {self.replays.cases[number][0].row.case for number in self.harm.by_chance}
        return list({s.row.case: s.row for s in self.worse if s.row.case not in chance}.values())

    async def carry_out(self) -> None:
        try:
            if self.first_cases and self.subsets.everything:
                await self._find_harm()
            # Last, so that its traces need not be kept out of the offers' verdicts.
            if self.fixed_cases and self.subsets.everything:
                self._note(f"Searching for what fixed {len(self.fixed_cases)} cases.")
                await self.good.run(self.replays.add(self.fixed_cases))
        except RunStoppedError as stop:
            self.stop = stop

    async def _find_harm(self) -> None:
        harm = self.harm
        await self._search(self.first_cases)
        # In a large and noisy sample, most of the worse cases are chance.
        if not (harm.causes or harm.unexplained or harm.without_edits):
            others = [
                symptom
                for symptom in self.worse
                if all(symptom is not first for first, _ in self.first_cases)
            ]
            await self._search(self._cases(others, 2 * self._room))
        is_news = bool(harm.causes)
        while is_news and harm.left and len(self.offers.made) < len(SHARES_OF_ERROR):
            if not (await self._is_offer_blocked() and hints_at_harm(self.offers.reports[-1])):
                return
            later = worse_cases(self.offers.reports[-1])
            if is_news := await self._search(self._cases(later, self._room)):
                self.worse += later

    async def _search(self, cases: list[tuple[Symptom, Case]]) -> bool:
        """Whether it found another cause."""
        harm, known = self.harm, len(self.harm.causes)
        if cases:
            self._note(
                f"Searching {count(len(harm.left), 'edit')}, on {count(len(cases), 'case')} that got worse."
            )
            await harm.run(self.replays.add(cases))
        return len(harm.causes) > known

    async def _is_offer_blocked(self) -> bool:
        harm = self.harm
        if not self.offers.can_express(harm.left):
            self.notes.append(_VARIES)
            return False
        # A control that is not replayed may differ from the change in more than its edits.
        other_harm = () if self._run.arms.choice.is_replayed and not self.split.fixed else harm.without_edits
        unexplained = {*harm.unexplained, *other_harm}
        # A case that still does badly stays in the draw, since leaving it out would flatter the offer.
        spent = harm.readings.cases - unexplained - harm.without_edits
        used = {self.replays.cases[number][0].row.trace_id for number in spent}
        self._note(f"Judging what is left: {count(len(harm.left), 'edit')}.")
        # One case alone may only be flaky.
        self.harm_remains = len(unexplained) > 1 or any([await harm.is_steady(n) for n in unexplained])
        remaining = len(unexplained) if self.harm_remains else 0
        is_proved = any(test.is_proof for cause in harm.causes for test in cause.tests)
        try:
            offer = await self.offers.judge(harm.left, used=used, unexplained=remaining, is_proved=is_proved)
        except RunStoppedError:
            raise
        except WhatifdError as error:
            self.notes.append(f"No change is offered, since the rest could not be judged. {error}")
            return False
        return offer.verdict_state != "ship"

    @property
    def _room(self) -> int:
        """A small source must keep enough traces for a verdict on the offer."""
        traces = self._run.selection.origin.matched.get("baseline")
        return _MOST_CASES if traces is None else min(max(traces // 4, _FEWEST_CASES), _MOST_CASES)

    def _cases(self, symptoms: Sequence[Symptom], most: int) -> list[tuple[Symptom, Case]]:
        picked, selection = varied(symptoms, most), self._run.selection
        known = {(case.trace.trace_id, case.turn, case.step): case for case in self._run.cases}
        lacking = [symptom.row for symptom in picked if symptom.row.case not in known]
        traces = (
            {t.trace_id: t for t in fetch_traces(self._run.config, [r.trace_id for r in lacking])}
            if lacking
            else {}
        )
        for row in lacking:
            trace = replace(traces[row.trace_id], cohort="baseline" if row.cohort == PROBE else row.cohort)
            known |= {(row.trace_id, c.turn, c.step): c for c in selection.cases_at(trace, row.turn or 0)}
        cases = [(symptom, known[symptom.row.case]) for symptom in picked if symptom.row.case in known]
        if picked and not cases:
            raise SourceError("The run's cases are not in the source as they were. Run whatifd fork again.")
        return cases
