"""How often a run catches harm to one kind of request, and how often it blocks a harmless change.

The search, the seeds, the probes' loop and `decide` are the product's. Only the scores are simulated.
`python -m tests.calibration.probes [RUNS]` prints the table of docs/statistics.md.
"""

import asyncio
import json
import random
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tests.calibration import probe_traffic as traffic
from whatifd.config import load_config
from whatifd.experiment.probes.loop import Prober
from whatifd.experiment.probes.turns import Turns
from whatifd.replay.cases import cases_of
from whatifd.stats import look_sizes
from whatifd.traces.search import open_search
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import CohortPlan, Facts
from whatifd.verdict.outcome import ArmScores, Missing, Outcome
from whatifd.verdict.probe_readings import Reader
from whatifd.verdict.probe_results import harm_findings, probe_findings

DATA = Path(__file__).parents[3] / "shared" / "data"
RUNS = 100
LIMIT, MAX_LIMIT = 30, 320
CAUGHT, CAUGHT_BLIND, BLOCKED, EXTRA_TRACES = 0.95, 0.55, 0.05, 25
# Short of the aim. Where a kind has five traces, the search often finds too few to tell it from chance.
CAUGHT_AMONG_FIVE = 0.8


@dataclass(frozen=True)
class Noise:
    """Each arm fails this share of replays. `is_fixed` makes it fail the same requests every time."""

    rate: float
    is_fixed: bool = False

    def __str__(self):
        return f"{self.rate:.0%}{', always the same' if self.is_fixed else ''}"


class Source:
    """A file of traces with its search. Each trace is cut into cases once, for all runs."""

    def __init__(self, config, search, records):
        self.config, self.search, self.records = config, search, records
        fetch = search.fetch
        self.trace = cache(lambda trace_id: fetch([trace_id])[0])
        search.fetch = lambda trace_ids: list(map(self.trace, trace_ids))
        search.share_like = lambda texts: None  # Only the report's wording depends on it.
        self._cases = cache(lambda trace_id, turn: cases_of(self.trace(trace_id), among=[turn]))
        self._one = cache(lambda trace_id, seed: cases_of(self.trace(trace_id), seed=seed))

    def cases_at(self, trace, turn):
        return self._cases(trace.trace_id, turn)

    def sample(self, rng):
        seed = rng.randrange(8)
        return (self._one(record["trace_id"], seed) for record in rng.sample(self.records, len(self.records)))


@contextmanager
def opened(records):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "traces.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        config = load_config(
            {
                "experiment_shape": "regression_check",
                "source": {"adapter": "file", "path": str(path)},
                "change": {"model": "claude-haiku-4-5"},
            }
        )
        with open_search(config) as search:
            yield Source(config, search, records)


class SimulatedRun:
    """As `fork` goes: the sample until it is settled, the probes, and what `decide` then asks for."""

    def __init__(self, source, change, noise, rng):
        self._source, self._change, self._noise, self._rng = source, change, noise, rng
        self._salt, self._reader = rng.random(), Reader(source.config.decision, checks_control=True)
        self._turns, self._draws = Turns(source.config, source.search, source.cases_at), source.sample(rng)
        self._sample = {}
        sizes = look_sizes(LIMIT, min(MAX_LIMIT, len(source.records)))
        self._facts = Facts(plans={"baseline": CohortPlan(sizes)}, can_recheck=True, is_probed=True)
        self.counts = Counter()

    async def verdict(self):
        decision = self._settle()
        self.counts["sampled"] = len(self._sample)
        if any(f.severity.startswith("blocks") and f.code != "slice_suspect" for f in decision.findings):
            return decision.verdict_state
        self.counts["probed"] = 1
        for turn, outcome in self._sample.items():
            turn.readings.append(self._reader.read([outcome]))
        prober = Prober(self._reader, self._turns, list(self._sample), self._read)
        await prober.run(self._change.plan, [s.name for s in decision.cohort_results[0].slices if s.suspect])
        results, _ = prober.results()
        self._facts = replace(
            self._facts,
            harm=list(harm_findings(results)),
            findings=list(probe_findings(results)),
            probed_slices=prober.slice_answers(),
        )
        return self._settle().verdict_state

    def _settle(self):
        while True:
            plan = self._facts.plans["baseline"]
            while len(self._sample) < plan.sizes[plan.look]:
                turn = self._turns.add(next(self._draws))
                self._sample[turn] = self._outcome(turn, has_control=True)
            decision = decide(list(self._sample.values()), self._facts)
            turns = {id(outcome): turn for turn, outcome in self._sample.items()}
            for outcome, arm in decision.rechecks:
                again = (*getattr(outcome.scores, f"{arm}_again"), self._score(turns[id(outcome)], arm))
                setattr(outcome.scores, f"{arm}_again", again)
            if not decision.rechecks:
                if not decision.undecided:
                    return decision
                following = CohortPlan(plan.sizes, plan.look + 1, decision.cohort_results[0].looks)
                self._facts = replace(self._facts, plans={"baseline": following})

    async def _read(self, asks):
        self.counts["rounds"] += 1
        for turn, ask in asks.items():
            self.counts["traces"] += not turn.readings
            for _ in range(ask.times):
                outcome = self._outcome(turn, has_control=False)
                has_control = ask.is_paired or not self._reader.passes_alone(outcome)
                if has_control:
                    outcome.scores.control = (self._score(turn, "control"),)
                self.counts["replays"] += 1 + has_control
                turn.readings.append(self._reader.read([outcome]))

    def _outcome(self, turn, *, has_control):
        control = self._score(turn, "control") if has_control else Missing.UNKNOWN
        return Outcome(
            trace_id=turn.key[0],
            cohort="baseline",
            cluster=turn.cluster,
            content=turn.content,
            slices=turn.slices,
            scores=ArmScores(recorded=1.0, control=(control,), candidate=(self._score(turn, "candidate"),)),
        )

    def _score(self, turn, arm):
        if arm == "candidate" and self._change.breaks(turn.cases[0]):
            return 0.0
        rng = random.Random(f"{self._salt}{turn.content}{arm}") if self._noise.is_fixed else self._rng
        return float(rng.random() >= self._noise.rate)


def tally(source, change_of, noise, runs):
    """The sums of each verdict and of each count.

    `change_of` takes the random numbers and the run's number.
    """

    async def every():
        total = Counter(runs=runs)
        for number in range(runs):
            rng = random.Random(f"{len(source.records)} {noise} {number}")
            run = SimulatedRun(source, change_of(rng, number), noise, rng)
            total[await run.verdict()] += 1
            total.update(run.counts)
        return total

    return asyncio.run(every())


def variants(change_of):
    """The change as it is, with nothing to go by, and the harmless twin of each."""

    def altered(**fields):
        return lambda rng, number: replace(change_of(rng, number), **fields)

    harmless = {"breaks": lambda case: False}
    return {
        "edits": change_of,
        "swap": altered(plan=traffic.MODEL_SWAP),
        "harmless edits": altered(**harmless),
        "harmless swap": altered(plan=traffic.MODEL_SWAP, **harmless),
    }


def sources(data):
    """Each one's name, traces and changes, and the kinds of noise that it is run under."""
    usual = [Noise(0.05)]
    for name, options, noises in (
        ("Banking, 1,600 requests", {"intents": slice(40)}, [*usual, Noise(0.05, True), Noise(0.2)]),
        ("Banking, another 1,600", {"intents": slice(-40, None)}, usual),
        ("Banking, 200 requests", {"intents": slice(20, 60), "each": 5}, usual),
        (
            "Banking, 1,600 with 40 tags",
            {"intents": slice(20, 60), "tagged": True},
            [*usual, Noise(0.05, True)],
        ),
    ):
        records = traffic.banking(data, **options)
        yield name, records, lambda rng, _, records=records: traffic.banking_change(rng, records), noises
    changes = traffic.airline_changes(data)
    yield "Airline, 200 transcripts", traffic.airline(data), lambda _, n: changes[n % len(changes)], usual


def table(data=DATA, most_runs=RUNS):
    """Print the table, and yield each target that is clearly missed under the usual noise."""
    from scipy.special import bdtr

    print("\nHarm to one kind of request: caught (of which Don't Ship), and the harmless twins\n")
    titles = ["Caught, three edits", "Caught, model swap", "Harmless edits blocked", "Harmless swap blocked"]
    print(
        "|",
        " | ".join(["Traffic", "Each arm fails", *titles, "Extra traces (replays), edits", "The same, swap"]),
        "|",
    )
    print("|---" * 8 + "|")
    for name, records, change_of, noises in sources(data):
        has_slices = any(record.get("tags") or record.get("messages") for record in records)
        with opened(records) as source:
            for noise in noises:
                runs = most_runs if noise == Noise(0.05) else most_runs // 2
                found = {key: tally(source, each, noise, runs) for key, each in variants(change_of).items()}
                harmful, harmless = list(found.values())[:2], list(found.values())[2:]
                cells = [f"{1 - t['ship'] / runs:.1%} ({t['dont_ship'] / runs:.0%})" for t in harmful]
                cells += [f"{1 - t['ship'] / runs:.1%}" for t in harmless]
                cells += [
                    f"{t['traces'] / t['probed']:.0f} ({t['replays'] / t['probed']:.0f})" for t in harmless
                ]
                print("|", " | ".join([name, str(noise), *cells]), "|", flush=True)
                if noise != Noise(0.05):
                    continue
                caught = CAUGHT if has_slices or len(records) > 200 else CAUGHT_AMONG_FIVE
                targets = [caught, CAUGHT if has_slices else CAUGHT_BLIND, 1 - BLOCKED, 1 - BLOCKED]
                for (key, t), target in zip(found.items(), targets, strict=True):
                    right = t["ship"] if key.startswith("harmless") else runs - t["ship"]
                    if bdtr(right, runs, target) < 0.005:
                        yield f"Probes: {name}, {key}"
                if harmless[0]["traces"] > EXTRA_TRACES * harmless[0]["probed"]:
                    yield f"Probes: {name}, extra traces"


if __name__ == "__main__":
    from tests.calibration.__main__ import skip_what_is_only_shown

    skip_what_is_only_shown()
    sys.exit("\n".join(f"BROKEN {fault}" for fault in table(DATA, *map(int, sys.argv[1:]))) or 0)
