"""Counting the verdicts that the real `decide` gives on a scenario."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr

from whatifd.stats import look_sizes
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import CohortPlan, Facts
from whatifd.verdict.outcome import ArmScores, Outcome
from whatifd.verdict.recordings import recordings_needed, tie_high

PROMISE = 0.05
HARM = 0.15
FIXED = [(10,), (20,), (40,), (150,), (350,)]
SEQUENTIAL = look_sizes(20, 320)


@dataclass(frozen=True)
class Tally:
    drop: float
    verdicts: Counter
    traces: int

    @property
    def runs(self):
        return self.verdicts.total()

    @property
    def wrong(self):
        return self.verdicts["ship" if self.drop else "dont_ship"]

    @property
    def clearly_kept(self):
        return bdtr(self.wrong, self.runs, PROMISE) < 0.005

    @property
    def clearly_broken(self):
        return self.wrong > 0 and 1 - bdtr(self.wrong - 1, self.runs, PROMISE) < 0.005

    def share(self, verdict):
        return self.verdicts[verdict] / self.runs


def run_once(outcomes, sizes, *, spares=False, **facts):
    """The last decision of a run that rechecks and grows as `decide` asks.

    With `spares`, a recording is scored only where the verdict needs it.
    """
    drawn, seen, earlier = {outcome.trace_id: outcome for outcome in outcomes}, {}, []
    scored = set() if spares else set(drawn)
    facts = {"can_recheck": True} | facts
    for look, size in enumerate(sizes):
        seen |= {o.trace_id: _revealed(o, 0, 0) for o in outcomes[len(seen) : size]}
        plans = {"baseline": CohortPlan(sizes, look, earlier)}
        while (decision := _decided(seen.values(), Facts(plans=plans, **facts), scored)).rechecks:
            for (case, arm), more in Counter((o.trace_id, arm) for o, arm in decision.rechecks).items():
                scores = seen[case].scores
                control = len(scores.control_again) + (more if arm == "control" else 0)
                candidate = len(scores.candidate_again) + (more if arm == "candidate" else 0)
                seen[case] = _revealed(drawn[case], control, candidate)
        earlier = decision.cohort_results[0].looks
        if not decision.undecided:
            break
    return decision


def _decided(outcomes, facts, scored):
    """`scored` holds the traces whose recordings have been scored, and gains those that must be."""
    while True:
        shown = [o if o.trace_id in scored else _waived(o, facts.policy) for o in outcomes]
        decision = decide(shown, facts)
        if not (needed := recordings_needed(shown, facts, decision)):
            return decision
        scored.update(trace_id for trace_id, *_ in needed)


def _waived(outcome, policy):
    def waive(scores):
        return replace(scores, recorded=None, is_recording_waived=True)

    every = [outcome.scores, *(outcome.metrics or {}).values()]
    if outcome.scores.recorded is None or not all(tie_high(s.control + s.candidate, policy) for s in every):
        return outcome
    metrics = outcome.metrics and {name: waive(scores) for name, scores in outcome.metrics.items()}
    return replace(outcome, scores=waive(outcome.scores), metrics=metrics)


def _revealed(outcome, control, candidate):
    """The outcome with only that many of each arm's spare replays."""

    def cut(s):
        again = {"control_again": s.control_again[:control], "candidate_again": s.candidate_again[:candidate]}
        return ArmScores(recorded=s.recorded, control=s.control, candidate=s.candidate, **again)

    return Outcome(
        trace_id=outcome.trace_id,
        cohort=outcome.cohort,
        cluster=outcome.cluster,
        content=outcome.content,
        slices=outcome.slices,
        causes=outcome.causes,
        scores=cut(outcome.scores),
        metrics=outcome.metrics and {name: cut(scores) for name, scores in outcome.metrics.items()},
    )


def tally(scenario, sizes, drop, *, runs, most_runs=0):
    """At least `runs` runs, and up to `most_runs` while it is unclear whether the promise holds."""
    rng = np.random.default_rng(zlib.crc32(repr((scenario.name, sizes, drop)).encode()))
    result = Tally(drop, Counter(), 0)
    while not result.runs or (result.runs < most_runs and not (result.clearly_kept or result.clearly_broken)):
        decisions = [
            run_once(scenario.draw(rng, sizes[-1], drop), sizes, **scenario.facts) for _ in range(runs)
        ]
        verdicts = result.verdicts + Counter(decision.verdict_state for decision in decisions)
        result = Tally(drop, verdicts, result.traces + sum(d.cohort_results[0].selected for d in decisions))
    return result
