"""The real race and the real `decide`, on simulated candidates that share a control.

`python -m tests.calibration.compare [RUNS]` prints the tables of docs/methods.md.
"""

import asyncio
import csv
import sys
import zlib
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np

from tests.calibration.scenarios import EACH
from tests.calibration.simulate import HARM, Tally
from whatifd.compare.candidates import MAX_LIMIT
from whatifd.compare.race import Race
from whatifd.compare.ranking import luck, scores_of
from whatifd.config.source import CohortConfig
from whatifd.experiment.use import Use
from whatifd.stats import look_sizes
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import CohortPlan, Facts
from whatifd.verdict.outcome import ArmScores, Outcome

SIZES = look_sizes(CohortConfig().limit, MAX_LIMIT)
POLICY = DecisionPolicy()
MIXED = (0, 0, 0.03, 0.1, 0.2, 0.3)
COUNTS = (2, 6, 20)
LEAST_RIGHT = 0.9
MOST_REPLAYS = {6: 1 / 2, 12: 1 / 3}


def agents(data):
    """Each kind of agent's chance of passing each of its tasks."""
    found = {"never fails": np.array([1.0]), "fails 10% at random": np.array([0.9])}
    if (path := data / "scores" / "tau1_airline_gpt-4o_4trials.csv").is_file():
        trials = defaultdict(list)
        with path.open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                trials[row["item_id"]].append(float(row["score"]))
        found["real GPT-4o trials"] = np.array([fmean(runs) for runs in trials.values()])
    return found


class Traffic:
    """Unfiltered traces, with their recordings and the control's replays."""

    def __init__(self, rng, rates):
        self.rng, self.mean = rng, rates.mean()
        self.rates, self.lengths = rng.choice(rates, (MAX_LIMIT, 1)), rng.lognormal(0, 0.7, MAX_LIMIT)
        self.recorded, self.control, self.costs = self.replays(0), self.replays(0), self.priced(1)

    def replays(self, drop):
        return (
            (self.rng.random((MAX_LIMIT, 8 * EACH)) < self.rates * (1 - drop / self.mean))
            .astype(float)
            .tolist()
        )

    def priced(self, price):
        return (price * self.lengths * self.rng.lognormal(0, 0.2, MAX_LIMIT)).tolist()


class Simulated:
    """An entrant that looks and rechecks as a run does. `replays` counts the candidate's."""

    def __init__(self, traffic, drop, price, rivals):
        self.traffic, self.drop, self.price, self.rivals = traffic, drop, price, rivals
        self.draws, self.costs = traffic.replays(drop), traffic.priced(price)
        self.verdict, self.has_looked, self.is_harmed = None, False, False
        self.look_number, self.again, self.outcomes, self.decision = -1, Counter(), [], None

    @property
    def replays(self):
        return len(self.outcomes) + sum(n for (_, arm), n in self.again.items() if arm == "candidate")

    async def pilot(self, traces):
        self.piloted = traces
        self._run(traces)

    async def look(self):
        if self.decision and self.decision.rechecks:
            self.again.update((int(outcome.trace_id), arm) for outcome, arm in self.decision.rechecks)
            self.outcomes = [self._outcome(n) for n in range(len(self.outcomes))]
        elif not self.decision or self.decision.undecided:
            self.look_number += 1
        else:
            return False
        return self._decide()

    async def grow(self):
        if self.verdict or await self.look():
            return not self.verdict
        if self.look_number + 1 == len(SIZES):
            return False
        self.look_number += 1
        return self._decide()

    async def settle(self):
        while await self.look():
            pass
        self.verdict = self.decision.verdict_state

    def _decide(self):
        self._run(SIZES[self.look_number])
        plans = {"baseline": CohortPlan(SIZES, self.look_number)}
        facts = Facts(plans=plans, can_recheck=True, is_probed=True, rivals=self.rivals)
        self.decision, self.has_looked = decide(self.outcomes, facts), True
        self.is_harmed = self.decision.verdict_state == "dont_ship"
        return True

    def _run(self, size):
        self.outcomes += map(self._outcome, range(len(self.outcomes), size))
        self.use, self.today = (
            Use(costs=dict(enumerate(c[:size]))) for c in (self.costs, self.traffic.costs)
        )
        self.scores = scores_of(self.outcomes, "baseline")

    def _outcome(self, n):
        control, own = self.traffic.control[n], self.draws[n]
        scores = ArmScores(
            recorded=self.traffic.recorded[n][0],
            control=(control[0],),
            candidate=(own[0],),
            control_again=tuple(control[1 : 1 + self.again[n, "control"]]),
            candidate_again=tuple(own[1 : 1 + self.again[n, "candidate"]]),
        )
        return Outcome(trace_id=str(n), cohort="baseline", cluster=str(n), scores=scores)


def _rng(*setting):
    return np.random.default_rng(zlib.crc32(repr(setting).encode()))


def _raced(entrants, goal="cheapest"):
    return asyncio.run(Race(entrants, goal, POLICY).run())


def all_too_bad(rates, count, runs, *, goal="cheapest", shares_the_error=True):
    """How often there is a choice among candidates that all lower the mean by the critical drop."""
    rng, verdicts = _rng("bad", count, goal), Counter()
    for _ in range(runs):
        traffic = Traffic(rng, rates)
        entrants = [Simulated(traffic, HARM, 1 + n, count if shares_the_error else 1) for n in range(count)]
        verdicts["ship" if _raced(entrants, goal) else "none"] += 1
    return Tally(HARM, verdicts, 0)


def mixed(rates, count, runs):
    """The shares of right choices and of doubtful ones, and the replays against those of a fork for each.

    Worse candidates tend to be cheaper. A right choice drops the mean by less than `critical_mean_drop`, and
    costs at most 5% more than the cheapest that loses nothing. It is doubtful if over `max_mean_drop`.
    """
    rng, right, doubtful, raced, forked = _rng("mixed quality", count), 0, 0, 0, 0
    for _ in range(runs):
        traffic, drops = Traffic(rng, rates), np.resize(MIXED, count)
        prices = np.exp(rng.normal(-5 * drops, 0.8))
        entrants = [Simulated(traffic, *each, count) for each in zip(drops, prices, strict=True)]
        choice = _raced(entrants)
        if choice and choice.drop < HARM and choice.price <= 1.05 * prices[drops == 0].min():
            right, doubtful = right + 1, doubtful + (choice.drop > POLICY.max_mean_drop)
        raced += sum(entrant.replays for entrant in entrants)
        for drop in drops:
            asyncio.run((alone := Simulated(traffic, drop, 1, 1)).settle())
            forked += alone.replays
    return right / runs, doubtful / runs, raced / forked


def winners_delta(rates, count, runs):
    """Under `best`, among candidates that all equal the control: the mean delta seen, and that reported."""
    rng, seen, reported = _rng("best", count), [], []
    for _ in range(runs):
        traffic = Traffic(rng, rates)
        entrants = [Simulated(traffic, 0, 1, count) for _ in range(count)]
        if choice := _raced(entrants, "best"):
            seen.append(choice.decision.cohort_results[0].mean_delta)
            reported.append(seen[-1] - luck(choice.scores, [e.scores for e in entrants if e is not choice]))
    return fmean(seen), fmean(reported)


def table(data, runs=400):
    """Prints the tables, and yields each promise that is broken."""
    kinds = agents(data)
    _header("Right choices (doubtful ones among them), and replays against a fork for each", MOST_REPLAYS)
    for name, rates in kinds.items():
        found = {count: mixed(rates, count, runs) for count in MOST_REPLAYS}
        _row(name, *(f"{r:.1%} ({d:.1%}), {share:.3f}" for r, d, share in found.values()))
        for count, (right, _, share) in found.items():
            if right < LEAST_RIGHT or share > MOST_REPLAYS[count]:
                yield f"compare: {name}, {count} of mixed quality"

    noisy = kinds["fails 10% at random"]
    seen, reported = winners_delta(noisy, 6, runs // 4)
    print(f"\nThe best of six that equal the control: {seen:+.3f} seen, {reported:+.3f} reported")
    if reported > seen / 2:
        yield "compare: the winner's luck is reported as its gain"

    _header("A choice among candidates that are all just too bad", COUNTS)
    for name, rates in kinds.items():
        tallies = {count: all_too_bad(rates, count, runs) for count in COUNTS}
        _row(name, *(f"{t.share('ship'):.1%}" for t in tallies.values()))
        yield from (f"compare: {name}, {count} too bad" for count, t in tallies.items() if t.clearly_broken)
    best = all_too_bad(noisy, 6, runs // 2, goal="best")
    forks = all_too_bad(noisy, 20, runs // 4, shares_the_error=False)
    print(f"\nSix under best: {best.share('ship'):.1%}. A fork for each of 20: {forks.share('ship'):.1%}")
    if best.clearly_broken:
        yield "compare: the best of six too bad"


def _header(title, counts):
    print(f"\n{title}\n")
    _row("agent", *(f"{count} candidates" for count in counts))
    _row(*["---"] * (1 + len(counts)))


def _row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    from tests.calibration.__main__ import DATA, skip_what_is_only_shown

    skip_what_is_only_shown()
    sys.exit("\n".join(f"BROKEN {fault}" for fault in table(DATA, *map(int, sys.argv[1:]))) or 0)
