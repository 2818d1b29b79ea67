"""How often `whatifd explain` names exactly the planted culprits, and how many replays it takes.

Each run is a real `fork` and a real `explain` over real requests. Only the agent's answers are simulated.
`python -m tests.calibration.explain [RUNS]` prints the table of docs/explain.md.
"""

import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from itertools import cycle, islice, product
from pathlib import Path
from unittest.mock import patch

from tests.calibration import probe_traffic as traffic
from whatifd import explain_run, run_experiment
from whatifd.contract import ReplayOutput
from whatifd.replay.case import Replay
from whatifd.replay.runners.builtin import BuiltinRunner

DATA = Path(__file__).parents[3] / "shared" / "data"
RUNS = 64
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
        topics = list(islice(cycle(rng.sample(intents, len(intents))), edits + 8))
        rules = [
            rng.choice(traffic.RULES).format(topic.replace("_", " ")) + f" See page {100 + n}."
            for n, topic in enumerate(topics)
        ]
        self._edits = [
            rng.choice([("", rule), (rule, ""), (rule, rule.replace("See page", "Offer the form on page"))])
            for rule in rules[:edits]
        ]
        lines = rng.sample([*self._edits, *((rule, rule) for rule in rules[edits:])], len(rules))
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

    async def replay(self, runner, case):
        self.replays += 1
        is_broken = case.trace.trace_id.split("/")[0] in self.breaks(
            runner.variant.settings(case).system_prompt
        )
        return Replay(
            output=ReplayOutput("Wrong." if is_broken or self._rng.random() < self._noise else "Done.")
        )

    @staticmethod
    def _has(prompt, old, new):
        return new in prompt if new else old not in prompt


@contextmanager
def project(data):
    """A folder with 1,600 banking requests of 40 intents, and those intents."""
    records = traffic.banking(data, intents=slice(40))
    with tempfile.TemporaryDirectory() as folder:
        lines = (json.dumps(record | {"model": "claude-haiku-4-5"}) + "\n" for record in records)
        Path(folder, "traces.jsonl").write_text("".join(lines), encoding="utf-8")
        yield Path(folder), sorted({record["trace_id"].split("/")[0] for record in records})


def run_once(folder, agent, seed):
    """The counts of one explanation, or nothing where `fork` did not block the change."""
    for path in (folder / ".whatifd").glob("*"):
        if path.name != "index":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    config = {
        "experiment_shape": "regression_check",
        "source": {"path": "traces.jsonl"},
        "selection": {"seed": seed, "baseline_cohort": {"limit": 30, "max_limit": 320}},
        "change": {"system_prompt": agent.new},
        "control": {"system_prompt": agent.old},
        "scorer": {"metrics": [{"name": "right", "check": {"not_contains": "Wrong"}}]},
        "reporting": {"profile": "review"},
        "budget": {"max_model_calls": None},
    }
    (path := folder / "whatifd.config.yaml").write_text(json.dumps(config), encoding="utf-8")
    with (
        patch.object(BuiltinRunner, "replay", lambda runner, case: agent.replay(runner, case)),
        patch.object(BuiltinRunner, "expected_use", lambda runner, case: []),
    ):
        if run_experiment(path).verdict_state == "ship":
            return Counter()
        before, found = agent.replays, explain_run(path)
    named = {n for edit in found.culprits for n in agent.planted(edit)}
    ships = bool(found.offer) and found.offer.verdict_state == "ship"
    return Counter(
        runs=1,
        exact=named == agent.culprits,
        blamed=bool(named - agent.culprits),
        search=found.search_replays,
        whole=agent.replays - before,
        ships=ships,
        ships_harm=ships and bool(agent.breaks(Path(found.offer.prompt_file).read_text(encoding="utf-8"))),
    )


def tally(folder, intents, *, edits, noise, is_broad, runs):
    """The shapes take turns."""
    total = Counter()
    for number, shape in zip(range(runs), cycle(SHAPES)):
        rng = random.Random(f"{edits} {noise} {is_broad} {number}")
        agent = Agent(intents, edits=edits, shape=shape, is_broad=is_broad, noise=noise, rng=rng)
        total.update(run_once(folder, agent, number))
    return total


def table(data=DATA, runs=RUNS):
    """Print the table, and yield each target that is missed, clearly so if it is a share."""
    from scipy.special import bdtr

    print("\nExplaining a block\n")
    titles = ["Edits", "Each arm fails", "A culprit breaks", "Blocked runs", "Exactly the culprits"]
    titles += ["An innocent blamed", "Search", "Whole command", "Offer ships", "With a culprit left"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    with project(data) as (folder, intents):
        for edits, noise, is_broad in product((12, 50), EXACT, (True, False)):
            t = tally(folder, intents, edits=edits, noise=noise, is_broad=is_broad, runs=runs)
            n, name = t["runs"], [str(edits), f"{noise:.0%}", "about 30%" if is_broad else "2.5%"]
            cells = [f"{t[key] / n:.0%}" for key in ("exact", "blamed")]
            cells += [f"{t[key] / n:.0f}" for key in ("search", "whole")]
            cells += [f"{t[key] / n:.0%}" for key in ("ships", "ships_harm")]
            print("|", " | ".join([*name, f"{n} of {runs}", *cells]), "|", flush=True)
            missed = {
                "exactly the culprits": bdtr(t["exact"], n, EXACT[noise]) < 0.005,
                "an innocent blamed": bdtr(n - t["blamed"], n, 1 - BLAMED) < 0.005,
                "the search's replays": t["search"] > SEARCH[edits] * n,
                "the whole command's replays": t["whole"] > WHOLE[edits] * n,
            }
            yield from (f"Explain: {', '.join(name)}: {target}" for target in missed if missed[target])


if __name__ == "__main__":
    from tests.calibration.__main__ import skip_what_is_only_shown

    skip_what_is_only_shown()
    sys.exit("\n".join(f"BROKEN {fault}" for fault in table(DATA, *map(int, sys.argv[1:]))) or 0)
