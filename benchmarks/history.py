"""`whatifd diff` and `whatifd runs`, and the share of a `fork` that history takes."""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.timing import WHATIFD, row, timed
from whatifd.history.records import CaseScores, RunRecord
from whatifd.history.store import RunStore

# What fork asks of its history. The first line is what it has imported by then.
FORK_PART = """
import whatifd.config, whatifd.report.assemble
import sys
from whatifd.types.manifest import RunManifest
from whatifd.verdict.outcome import ArmScores, Outcome

config = whatifd.config.load_config("whatifd.config.yaml")
arms = ArmScores(recorded=None, control=(0.85,), candidate=(0.85,))
outcomes = [
    Outcome(trace_id=f"case-{n}", turn=0, cohort="baseline", cluster=str(n), scores=arms)
    for n in range(int(sys.argv[1]))
]
if sys.argv[2] == "with":
    from whatifd.history.run_history import RunHistory

    runtime = RunManifest(branch="main")
    RunHistory(config, runtime).compare(outcomes, runtime)
"""


def write_tables(folder, items, rng):
    for name in ("a", "b"):
        scores = rng.normal(0.85, 0.1, items).clip(0, 1)
        rows = "".join(f"item-{n},{score:.3f},{n // 3}\n" for n, score in enumerate(scores))
        (folder / f"{name}.csv").write_text(f"item_id,score,cluster\n{rows}", encoding="utf-8")


def write_runs(folder, runs, cases, rng):
    (folder / "whatifd.config.yaml").write_text("source: {path: cases.jsonl}\n", encoding="utf-8")
    store = RunStore(folder)
    for number in range(runs):
        scores = rng.normal(0.85, 0.1, cases).clip(0, 1).round(2)
        store.save(
            RunRecord(
                run_id=f"run-{number}",
                experiment="whatifd",
                started_at=datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=number),
                branch="main",
                verdict_state="ship",
                passing=True,
                score=scores.mean(),
                case_count=cases,
                cases=[
                    CaseScores(trace_id=f"case-{n}", turn=0, cluster=n, scores=(score,))
                    for n, score in enumerate(scores.tolist())
                ],
            )
        )


def main():
    rng = np.random.default_rng(0)
    for scale in (1, 10):
        items, runs, cases = 10_000 * scale, 100 * scale, 200
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_tables(folder, items, rng)
            write_runs(folder, runs, cases, rng)
            history = f"{runs:,} records of {cases} cases"
            commands = {
                f"diff, two tables of {items:,} items": [WHATIFD, "diff", "a.csv", "b.csv"],
                f"diff, two of {history}": [WHATIFD, "diff", "run-0", "run-1"],
                f"runs, {history}": [WHATIFD, "runs"],
                "fork's imports, without history": [sys.executable, "-c", FORK_PART, cases, "without"],
                f"the same, against {history}": [sys.executable, "-c", FORK_PART, cases, "with"],
            }
            for work, argv in commands.items():
                row(work, timed(argv, cwd=folder, codes=(0, 1, 2) if "diff" in argv else (0,), runs=3))


if __name__ == "__main__":
    main()
