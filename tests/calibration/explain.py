"""How often `whatifd explain` names exactly the planted culprits, and how many replays it takes.

Each run is a real `fork` and a real `explain` over real requests. Only the agent's answers are simulated.
`python -m tests.calibration explain` prints the table of docs/methods.md.
"""

import asyncio
import json
import random
import shutil
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from unittest.mock import patch

from tests.calibration import probe_traffic as traffic
from tests.calibration.simulate import HARM
from whatifd import explain_run, run_experiment
from whatifd.changes.prose import mixed_prose, prose_spans
from whatifd.changes.spans import edits_of
from whatifd.contract import ReplayConfig, ReplayOutput
from whatifd.experiment.session import Session
from whatifd.explain.search.loop import Search
from whatifd.explain.search.readings import Reading
from whatifd.replay.case import Replay
from whatifd.replay.variant import Variant

RUNS, SEARCHES = 40, 200
MOST_TRACES = (100, 320)
GOOD, BAD = "Done.", "Wrong."
SHAPES = ("one", "two", "both needed", "either suffices")
BROAD = 12
EXACT = {0.05: 0.9, 0.2: 0.75}
BLAMED = 0.05
SEARCH, WHOLE = {12: 120, 50: 240}, {12: 400, 50: 800}


class Agent:
    """It follows a prompt with `edits` edits, each on one intent's rule: added, reworded or removed.

    A culprit breaks its own intent. With `is_broad` it breaks `BROAD` of the 40.
    """

    def __init__(self, intents, *, edits, shape, is_broad, noise, rng):
        self._noise, self._rng, self.replays = noise, rng, 0
        self.is_broad = is_broad
        self.topics = topics = list(islice(cycle(rng.sample(intents, len(intents))), edits))
        rules = [
            rng.choice(traffic.RULES).format(topic.replace("_", " ")) + f" See page {100 + n}."
            for n, topic in enumerate(topics)
        ]
        self._edits = [
            rng.choice([("", rule), (rule, ""), (rule, rule.replace("See page", "Offer the form on page"))])
            for rule in rules
        ]
        # A line that stays keeps a removed rule from reading as the old wording of an added one.
        lines = [
            pair
            for n, edit in enumerate(rng.sample(self._edits, edits))
            for pair in (edit, [f"Note {n}."] * 2)
        ]
        self.old, self.new = (
            "".join(f"- {text}\n" for text in (*traffic.GENERAL, *side) if text)
            for side in zip(*lines, strict=True)
        )
        harmed = [{topic, *rng.sample(intents, (BROAD - 1) * is_broad)} for topic in topics[:2]]
        self._causes = {
            "one": [({0}, harmed[0])],
            "two": [({0}, harmed[0]), ({1}, harmed[1])],
            "both needed": [({0, 1}, harmed[0])],
            "either suffices": [({0}, harmed[0]), ({1}, harmed[0])],
        }[shape]
        self.culprits = {n for needed, _ in self._causes for n in needed}

    def breaks(self, prompt):
        present = {n for n in self.culprits if self._has(prompt, *self._edits[n])}
        return {intent for needed, harmed in self._causes if needed <= present for intent in harmed}

    def planted(self, edit):
        """The planted edits that an edit of the report holds."""
        texts = {(text or "").removeprefix("- ") for text in (edit.text, edit.old_text)} - {""}
        return {n for n, sides in enumerate(self._edits) if texts & set(sides)}

    def answer(self, prompt, intent):
        self.replays += 1
        return BAD if intent in self.breaks(prompt) or self._rng.random() < self._noise else GOOD

    @staticmethod
    def _has(prompt, old, new):
        return new in prompt if new else old not in prompt


class HiddenHarm(Agent):
    """One edit breaks half of the intents. Behind it, another breaks the same ones now and then."""

    def __init__(self, intents, rng):
        super().__init__(intents, edits=4, shape="either suffices", is_broad=True, noise=0, rng=rng)
        self._fragile = set(rng.sample(intents, len(intents) // 2))

    def answer(self, prompt, intent):
        self.replays += 1
        always, sometimes = (self._has(prompt, *edit) for edit in self._edits[:2])
        is_broken = always or (sometimes and self._rng.random() < 2 * HARM)
        return BAD if is_broken and intent in self._fragile else GOOD


@dataclass
class Runner:
    """Stands where the builtin runner would build requests and call a model."""

    variant: Variant
    agent: Agent

    def job(self, case):
        return ReplayConfig(system_prompt=self.variant.edits.system_prompt or self.agent.old)

    def surroundings(self, case):
        return None

    def editable_prompts(self, case):
        return []

    def unsent(self, case):
        return []

    def expected_use(self, case):
        return []

    async def start(self):
        pass

    async def replay(self, case):
        return Replay(
            output=ReplayOutput(
                self.agent.answer(self.job(case).system_prompt, case.trace.trace_id.split("/")[0])
            )
        )


@contextmanager
def project(data):
    """A folder with 1,600 banking requests of 40 intents, the requests and the intents."""
    records = traffic.banking(data, intents=slice(40))
    with tempfile.TemporaryDirectory() as folder:
        lines = (json.dumps(record | {"model": "claude-haiku-4-5"}) + "\n" for record in records)
        Path(folder, "traces.jsonl").write_text("".join(lines), encoding="utf-8")
        yield Path(folder), records, sorted({record["trace_id"].split("/")[0] for record in records})


def whole_command(folder, most_traces, agent, rng):
    """The counts of one explanation, or nothing where `fork` did not block the change."""
    shutil.rmtree(folder / ".whatifd", ignore_errors=True)
    config = {
        "experiment_shape": "regression_check",
        "source": {"path": "traces.jsonl"},
        "selection": {
            "seed": rng.randrange(1000),
            "baseline_cohort": {"limit": 30, "max_limit": most_traces},
        },
        "change": {"system_prompt": agent.new},
        "control": {"system_prompt": agent.old},
        "scorer": {"metrics": [{"name": "right", "check": {"not_contains": "Wrong"}}]},
        "reporting": {"profile": "review"},
        "budget": {"max_model_calls": None},
    }
    (path := folder / "whatifd.config.yaml").write_text(json.dumps(config), encoding="utf-8")
    with patch.multiple(Session, runner=lambda _, variant: Runner(variant, agent), warm=lambda *_: None):
        if run_experiment(path).verdict_state == "ship":
            return Counter()
        before, found = agent.replays, explain_run(path)
    ships = bool(found.offer) and found.offer.verdict_state == "ship"
    return _judged(agent, found.culprits) + Counter(
        search=found.search_replays,
        whole=agent.replays - before,
        ships=ships,
        ships_harm=ships and bool(agent.breaks(Path(found.offer.prompt_file).read_text(encoding="utf-8"))),
    )


def search_alone(records, agent, rng):
    """The same with no verdicts, which is a hundred times quicker.

    The worse cases are those of 30 random requests, and of 6 of each intent that a culprit is about.
    """
    intents = [record["trace_id"].split("/")[0] for record in rng.sample(records, 30)]
    controls = [agent.answer(agent.old, intent) for intent in intents]
    worse = [
        intent for intent in agent.topics[: len(agent.culprits)] * 6 if intent in agent.breaks(agent.new)
    ]
    worse = [] if agent.is_broad else worse
    worse += [
        i
        for i, old in zip(intents, controls, strict=True)
        if (old, agent.answer(agent.new, i)) == (GOOD, BAD)
    ]
    spans = prose_spans(agent.old, agent.new)
    edits = edits_of(spans, "prompt", "prompt", is_file=False)

    async def oracle(asks):
        prompts = (
            mixed_prose(spans, {k for n, k in enumerate(edits) if n not in kept}, ending="\n")
            for kept, _ in asks
        )
        answers = (agent.answer(prompt, worse[case]) for prompt, (_, case) in zip(prompts, asks, strict=True))
        return [Reading.SHOWS if answer == BAD else Reading.ABSENT for answer in answers]

    positions, noise = range(len(edits)), max((controls.count(BAD) + 0.5) / 32, 0.03)
    search = Search(oracle, dict.fromkeys(positions, ()), independent=positions, noise=noise, rng=rng)
    asyncio.run(search.run(range(min(len(worse), 12))))
    proved = [n for cause in search.causes for test in cause.tests if test.is_proof for n in test.suspect]
    return _judged(agent, [list(edits.values())[n] for n in proved]) + Counter(search=search.readings.spent)


def _judged(agent, culprits):
    named = {n for edit in culprits for n in agent.planted(edit)}
    return Counter(runs=1, exact=int(named == agent.culprits), blamed=int(bool(named - agent.culprits)))


def tally(run, intents, *, edits, noise, runs):
    """The shapes take turns, and so do broad and narrow harm."""
    total = Counter()
    for number, (is_broad, shape) in zip(range(runs), cycle(product((True, False), SHAPES))):
        rng = random.Random(f"{edits} {noise} {number}")
        total.update(
            run(Agent(intents, edits=edits, shape=shape, is_broad=is_broad, noise=noise, rng=rng), rng)
        )
    return total


def _row(name, total, *, edits, noise):
    """Print it, and yield each target that is missed, clearly so if it is a share."""
    from scipy.special import bdtr

    runs = total["runs"]
    cells = [
        name,
        str(edits),
        f"{noise:.0%}",
        str(runs),
        *(f"{total[key] / runs:.0%}" for key in ("exact", "blamed")),
    ]
    cells.append(f"{total['search'] / runs:.0f}")
    cells += [f"{total['whole'] / runs:.0f}", f"{total['ships'] / runs:.0%}"] if total["whole"] else ["", ""]
    print("|", " | ".join(cells), "|", flush=True)
    missed = {
        "exactly the culprits": bdtr(total["exact"], runs, EXACT[noise]) < 0.005,
        "an innocent blamed": bdtr(runs - total["blamed"], runs, 1 - BLAMED) < 0.005,
        "the search's replays": total["search"] > SEARCH[edits] * runs,
        "the whole command's replays": total["whole"] > WHOLE[edits] * runs,
        "an offer shipped with a culprit in it": bdtr(runs - total["ships_harm"], runs, 1 - BLAMED) < 0.005,
    }
    yield from (f"Explain, {', '.join(cells[:3])}: {target}" for target in missed if missed[target])


def table(data, runs=RUNS, searches=SEARCHES):
    """Print the table, and yield each target that is missed."""
    print("\nExplaining a block\n")
    titles = ["What ran", "Edits", "Each arm fails", "Runs", "Exactly the culprits", "An innocent blamed"]
    titles += ["Replays to search", "Replays in all", "The offer ships"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    with project(data) as (folder, records, intents):
        ways = {"The search alone": (partial(search_alone, records), searches)}
        ways |= {
            f"The command, up to {n} traces": (partial(whole_command, folder, n), runs) for n in MOST_TRACES
        }
        for (name, (run, times)), edits, noise in product(ways.items(), SEARCH, EXACT):
            if times:
                total = tally(run, intents, edits=edits, noise=noise, runs=times)
                yield from _row(name, total, edits=edits, noise=noise)
        yield from _hidden_harm(folder, intents, 2 * runs)


def _hidden_harm(folder, intents, runs):
    """With a cohort of 30, where leaving out the search's traces could flatter an offer most."""
    from scipy.special import bdtr

    rngs = map(random.Random, range(runs))
    total = sum((whole_command(folder, 30, HiddenHarm(intents, rng), rng) for rng in rngs), Counter())
    wrong, runs = total["ships_harm"], total["runs"]
    print(f"\nAn offer that still lowers the mean by {HARM} ships in {wrong} of {runs} runs.")
    if bdtr(runs - wrong, runs, 1 - BLAMED) < 0.005:
        yield "Explain: an offer shipped with hidden harm in it"
