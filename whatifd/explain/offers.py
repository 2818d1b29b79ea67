"""What can ship: the change without its culprits, with a whole verdict of its own."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

from whatifd.base.home import write_whole
from whatifd.changes.split import SplitChange
from whatifd.experiment.arms import Arms
from whatifd.experiment.change import candidate_of
from whatifd.experiment.conclude import conclude
from whatifd.experiment.start import Forks
from whatifd.explain.held_out import config_for_offer, left_out
from whatifd.explain.known_harm import BlockedBefore, HarmRemains
from whatifd.explain.offer_files import is_one_change, shown, write_offer
from whatifd.explain.records import Offer
from whatifd.explain.search.readings import Subset
from whatifd.explain.subsets import Subsets
from whatifd.replay.case import Case
from whatifd.report import wording
from whatifd.report.privacy import apply_profile
from whatifd.report.result import BaseReport
from whatifd.store.repeats import RunScores, earlier_scores


@dataclass(kw_only=True)
class Offers:
    """`reports` has the full report of the run explained, and then that of each offer `made`."""

    forks: Forks
    arms: Arms
    split: SplitChange
    subsets: Subsets
    cases: list[Case]
    folder: Path
    reports: list[BaseReport]
    made: list[Offer]
    replays: int = 0

    def can_express(self, kept: Subset) -> bool:
        dropped = self.subsets.everything - kept
        return is_one_change([self.split.edits_without(dropped, case) for case in self.cases])

    async def judge(self, kept: Subset, *, used: Collection[str], unexplained: int, is_proved: bool) -> Offer:
        """`used` are the search's traces, of whose cases that many stay `unexplained`.

        `is_proved` says that fresh replays showed an edit that it lacks to do harm.
        Raises `RunStoppedError` where the verdict could not be finished.
        """
        started, number, case = time.monotonic(), len(self.made), self.cases[0]
        config = config_for_offer(self.arms.config, number)
        variant = self.subsets.variant(kept, case, role=f"offer{number + 1}")
        # Just as fork would run it: with a key taken out of the config, the agent's own value applies.
        variant = replace(variant, original=candidate_of(config).original)
        if variant.edits.system_prompt is None:
            config = config.model_copy(
                update={"change": config.change.model_copy(update={"system_prompt_file": None})}
            )
        # A fixed set or a baseline run is all that its verdict is about, so there the fresh replays must do.
        is_whole = config.source.fixed_set or (self.arms.choice.mode == "baseline" and self.arms.choice.ref)
        unfit = () if is_whole else left_out(used, self.reports)
        run = self.forks.run(variant, config=config, leave_out=unfit, is_kept=False)
        if unexplained:
            run.features = [*run.features, HarmRemains(unexplained)]
        if self.forks.session.journal.reads:
            run.features = [*run.features, BlockedBefore(type(self.reports[0]))]
        if is_proved:  # A run after harm adds replays to tell a mend from luck, which the search has done.
            explained = self._explained_runs()
            run.earlier.harmed = [each for each in run.earlier.harmed if each not in explained]
        try:
            await run.settle()
        finally:
            self.replays += sum(
                bool(a.replay) for pair in run.replayed for _, a in pair.attempts(with_rechecks=True)
            )
        if run.stop:
            raise run.stop
        report = conclude(run, type(self.reports[0]), "forensic", seconds=time.monotonic() - started).report
        assert report
        stem, dropped = self.folder / f"offer-{number + 1}", self.subsets.everything - kept
        write_whole(report_file := stem.with_suffix(".json"), report.to_json())
        files = write_offer(
            stem,
            self.arms,
            self.split,
            variant,
            dropped=dropped,
            reverts=self.subsets.reverts(kept),
            cases=[case, *run.cases],
        )
        plain = apply_profile(report, "default")
        offer = Offer(
            without=sorted(dropped),
            verdict_state=plain.verdict_state,
            summary=plain.summary,
            fix=wording.fix_of(wording.headline(plain))[0] or None,
            confidence=config.decision.confidence,
            traces=len({row.trace_id for row in report.traces}),
            holds_trace_content=any(map(self._restores_a_recording, dropped)),
            report_file=shown(report_file),
            **files,
        )
        self.reports.append(report)
        self.made.append(offer)
        return offer

    def _explained_runs(self) -> list[RunScores]:
        """The whole change's runs, but for one with fallen cases that the search could not know of."""
        session, arms = self.forks.session, self.arms
        experiment = session.keys.experiment(arms.control, arms.candidate, mode=arms.choice.mode)
        runs = earlier_scores(arms.config.folder, experiment, session.journal.run_id, max_age_s=inf)
        known = {row.case for row in self.reports[0].all_traces}
        return [each for each in runs if all(fall.key in known for fall in each.falls)]

    def _restores_a_recording(self, position: int) -> bool:
        edit = self.split.edits[position]
        is_recorded = edit.kind == "tool" or (
            edit.kind == "prompt" and self.arms.original.system_prompt is None
        )
        return is_recorded and edit.action != "added"
